"""Real servers under load, attached to and left again and again. scripts/soak runs the long form."""

import os
import random
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from attaching import SERVICES, Service, Tracer, status, traces_left
from harness import wait_until

CYCLES = int(os.environ.get("STRATRACE_SOAK_CYCLES", 6))
WORKERS = 2

# With or without a tracer, puma's resident memory creeps up for many minutes, as malloc hands out parts of its free
# space that it has not touched yet. That would hide a leak or pass for one, so each worker gives it back on a signal.
RACK_APPLICATION = """require 'fiddle'
trim = Fiddle::Function.new(Fiddle::Handle::DEFAULT['malloc_trim'], [Fiddle::TYPE_SIZE_T], Fiddle::TYPE_INT)
trap('PROF') { GC.start; trim.call(0); File.write("trimmed-#{Process.pid}", '') }
module App; def self.call(request) = [200, {}, ['hello']]; end; run App"""

# The application's file and text, the command, the function that answers a request, and whether the
# workers trim their heaps on SIGPROF.
SERVERS = {
    "starman": ("app.psgi", "sub greet { [200, [], ['hello']] } \\&greet",
                f"starman --workers {WORKERS} --max-requests 1000000000 --listen 127.0.0.1:PORT app.psgi", "perl:*::greet",
                False),
    "gunicorn": ("app.py", "def greet(request, start): start('200 OK', [('Content-Length', '5')]); return [b'hello']",
                 f"gunicorn --workers {WORKERS} --threads 3 --bind 127.0.0.1:PORT app:greet", "python:greet", False),
    "puma": ("config.ru", RACK_APPLICATION,
             f"puma --quiet --workers {WORKERS} --threads 3:3 --bind tcp://127.0.0.1:PORT", "ruby:App.call", True),
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def answers(port):
    try:
        with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
            connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
            return b" 200 " in connection.recv(100)
    except ConnectionError:
        return False


def family(pid):
    return [pid, *map(int, subprocess.run(["pgrep", "-P", str(pid)], capture_output=True).stdout.split())]


def own_kilobytes(pid):
    return int(status(pid)["RssAnon"].split()[0])


def footprint(workspace, pids, load, trims):
    """Kilobytes of their own memory, and how many mappings they have, in a lull of the load."""
    load.send_signal(signal.SIGSTOP)
    for worker in pids[1:] if trims else []:
        done = workspace.folder / f"trimmed-{worker}"
        done.unlink(missing_ok=True)
        os.kill(worker, signal.SIGPROF)
        wait_until(done.exists)
    sizes = (sum(map(own_kilobytes, pids)), sum(len(Path(f"/proc/{pid}/maps").read_text().splitlines()) for pid in pids))
    load.send_signal(signal.SIGCONT)
    return sizes


@pytest.mark.parametrize("name", SERVERS)
def test_a_loaded_server_does_not_notice(anyone, name):
    application, text, command, handler, trims = SERVERS[name]
    anyone.write(application, text)
    port = free_port()
    with open(anyone.folder / "log", "w") as log:
        server = anyone.start(*command.replace("PORT", str(port)).split(), stdout=log, stderr=log)
    try:
        wait_until(lambda: len(family(server.pid)) == 1 + WORKERS and answers(port))
        cycle_under_load(anyone, server.pid, port, handler, trims)
    finally:
        server.terminate()
        server.wait(60)
        if sys.exc_info()[0]:
            print((anyone.folder / "log").read_text())


def cycle_under_load(workspace, master, port, handler, trims):
    pids = family(master)
    # Without keep-alive, every worker gets its share.
    load = workspace.start("wrk", "-t1", "-c8", f"-d{60 + 5 * CYCLES}s", "--timeout", "30s", "-H", "Connection: close",
                           f"http://127.0.0.1:{port}/")
    chance = random.Random(CYCLES)
    footprints, handled = [], 0
    for cycle in range(CYCLES):
        tracer = Tracer(workspace, "--children", "-p", master, wait=cycle % 6 != 1)
        time.sleep(chance.uniform(0, 0.15))
        if cycle % 3 == 1:
            tracer.kill()
            continue
        tracer.stop()
        wait_until(lambda: not any(map(traces_left, pids)))
        # The first cycles load the agent.
        if cycle >= CYCLES // 2 and (not footprints or cycle >= CYCLES - 2):
            footprints.append(footprint(workspace, pids, load, trims))
        if cycle % 24 == 0 or not handled:
            shown = workspace.tool("show", "--under", handler.split(":", 1)[1], "--depth", "1", "trace")
            handled += shown.stdout.count("->")
    # Just after a SIGCONT, any of wrk's threads may take the signal, and only the first heeds it.
    wait_until(lambda: load.send_signal(signal.SIGINT) or load.poll() is not None)
    summary = load.communicate(timeout=60)[0]
    requests = int(re.search(r"(\d+) requests in", summary)[1])
    assert requests > 0 and handled > 0 and "errors" not in summary and "Non-2xx" not in summary, summary
    assert family(master) == pids

    (kilobytes, mappings), (last_kilobytes, last_mappings) = footprints[0], footprints[-1]
    print(f"\n{CYCLES} cycles, {requests} requests; over the second half, {kilobytes} kB became {last_kilobytes} kB, "
          f"and {mappings} mappings became {last_mappings}")
    assert last_mappings - mappings < 40
    if CYCLES >= 100:  # Puma's own heap is still growing at the end of the short form.
        assert last_kilobytes - kilobytes < 2048


@pytest.mark.parametrize("language", SERVICES)
def test_a_service_with_no_churn_of_its_own_does_not_grow(user, language):
    """A server under load hides a small leak. Here, a long form would show one of 200 bytes a cycle."""
    service = Service.of(user, language)
    sizes = []
    for cycle in range(CYCLES):
        tracer = Tracer(user, "-p", service.pid)
        service.work()
        tracer.kill() if cycle % 3 == 1 else tracer.stop()
        service.work()
        sizes.append(own_kilobytes(service.pid))
    print(f"\n{CYCLES} cycles; over the second half, {sizes[CYCLES // 2]} kB became {sizes[-1]} kB")
    assert sizes[-1] - sizes[CYCLES // 2] <= 16
