"""`stratrace report`. Its figures are checked against sums worked out here from the JSON export."""

import json
import math
import re
from collections import Counter

import pytest
from harness import PERL, PYTHON, RUBY

APP = r"""
package Config;
sub load { -e "/no/such/$_" for 1 .. shift; return }
package main;
sub fib { my $n = shift; return $n < 2 ? $n : fib($n - 1) + fib($n - 2) }
sub ping { my $n = shift; pong($n - 1) if $n; return }
sub pong { return ping(shift) }
sub nap { select undef, undef, undef, shift; return }
sub request { my $n = shift; $n == 7 ? nap(1) : fib(3); return }
sub start { Config::load($ARGV[0] // 940); fib(12); ping(5); request($_) for 1 .. 20; return }
start();
"""


def report(workspace, *options):
    result = workspace.tool("report", "--json", *options, "trace")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def by(key, rows):
    return {row[key]: row for row in rows}


def outermost_time(frames):
    chosen = set(map(id, frames))
    return sum(f.end["duration"] for f in frames if not any(id(below) in chosen for below in f.stack()[:-1]))


def test_the_figures_are_those_of_the_events(anyone):
    _, trace = anyone.record(PERL, anyone.write("app.pl", APP))
    result = report(anyone)
    functions = by("function", (row for row in result["functions"] if row["layer"] == "perl"))
    for name in ("main::fib", "main::ping", "main::request", "Config::load"):
        frames, row = trace.calls(f"perl:{name}"), functions[name]
        durations = sorted(frame.end["duration"] for frame in frames)
        inside = sum(frame.end["duration"] for frame in trace.frames if frame.parent and frame.parent.name == name)
        assert (row["calls"], row["total"], row["self"]) == (len(frames), outermost_time(frames), sum(durations) - inside)
        for percent in (50, 99):
            assert row[f"p{percent}"] == pytest.approx(durations[math.ceil(len(frames) * percent / 100) - 1], rel=0.02)

    layers = by("layer", result["layers"])
    assert {name: layers[name]["calls"] for name in ("perl", "native", "syscall")} == {
        name: len(trace.in_layer(name)) for name in ("perl", "native", "syscall")}
    assert sum(row["self"] for row in result["functions"]) + layers["(top level)"]["time"] == sum(
        row["time"] for row in layers.values())
    failure = result["failures"][0]
    assert (failure["calls"], failure["from"], failure["called_by"]) == (940, "Config::load", "main::start")
    assert re.fullmatch(r"\w*stat\w* ENOENT", failure["call"])


def test_waits_are_off_the_cpu_and_have_a_cause(root):
    _, trace = root.record(PERL, root.write("app.pl", APP))
    result = report(root)
    waits = [mark["duration"] for mark in trace.marks if "duration" in mark]
    assert sum(row["off_cpu"] for row in result["layers"]) == sum(waits)
    assert all(row["on_cpu"] + row["off_cpu"] == row["time"] for row in result["layers"])
    (nap,) = [row for row in result["waits"] if (row["state"], row["from"]) == ("asleep in pselect6", "main::nap")]
    assert nap["called_by"] == "main::request < main::start"
    assert nap["time"] == trace.longest_sleep_under("perl:main::nap")["duration"]


def test_the_default_fits_one_screen_and_admits_what_it_cannot_tell(user):
    user.record(PERL, user.write("app.pl", APP))
    text = user.tool("report", "trace").stdout
    assert len(text.splitlines()) <= 40
    assert re.search(r"(?m)^ +940 .* ENOENT +Config::load +main::start$", text)
    assert "needs the kernel layer" in text and "OFF CPU" not in text
    assert report(user)["layers"][0]["off_cpu"] is None
    assert [row["function"] for row in report(user, "--sort", "calls", "--top", "1", "--under", "request")["functions"]] == [
        "main::fib"]


SUSPENDED = {
    "generator": [PYTHON, "-c", "import time\ndef paused():\n yield\n yield\ndef nap(): time.sleep(0.2)\n"
                                "for _ in paused(): nap()"],
    "fiber": [RUBY, "--disable-gems", "-e", "def paused = Fiber.yield\ndef nap = sleep(0.2)\n"
                                            "f = Fiber.new { paused }; f.resume; nap; f.resume"],
    "abandoned fiber": [RUBY, "--disable-gems", "-e", "def paused = Fiber.yield\ndef nap = sleep(0.2)\n"
                                                      "Fiber.new { paused }.resume; nap"],
}


@pytest.mark.parametrize("command", SUSPENDED.values(), ids=SUSPENDED)
def test_suspended_time_is_not_running_time(user, command):
    _, trace = user.record(*command)
    totals = {row["function"].removeprefix("Object#"): row["total"] for row in report(user)["functions"]}
    resumes = [frame for frame in trace.frames if frame.name.endswith("paused")]
    start, end = resumes[0].entry["ts"], resumes[-1].end["ts"]
    assert 0 < totals["paused"] <= end - start - totals["nap"]


def test_one_function(user):
    _, trace = user.record(PERL, user.write("app.pl", APP))
    result = report(user, "--function", "fib")
    fibs = trace.calls("perl:main::fib")
    assert {row["function"]: (row["calls"], row["total"]) for row in result["callers"]} == {
        caller: (count, outermost_time([frame for frame in fibs if frame.parent.name == caller]))
        for caller, count in Counter(frame.parent.name for frame in fibs).items()}

    result = report(user, "--function", "request", "--slowest", "2")
    assert {row["function"]: row["calls"] for row in result["callees"]} == {"main::nap": 1, "main::fib": 19}
    slowest = sorted(trace.calls("perl:main::request"), key=lambda frame: -frame.end["duration"])[:2]
    assert [(row["at"], row["total"]) for row in result["slowest"] if row["depth"] == 0] == [
        (frame.entry["ts"], frame.end["duration"]) for frame in slowest]
    assert re.search(r"main::request\n.*    main::nap\n.*      select\n.*        pselect6\n",
                     user.tool("report", "--function", "request", "trace").stdout)


def test_by_file_and_socket(anyone):
    program = """
import os, socket
def save():
    with open("data", "wb") as file: file.write(b"x" * 1000)
    return os.dup(os.open("data", os.O_RDONLY))
copy = save()
server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1], flush=True)
if os.fork() == 0:
    os.read(copy, 300)
    socket.create_connection(server.getsockname()).sendall(b"hello")
    os._exit(0)
server.accept()[0].recv(99)
os.wait()
"""
    address = "127.0.0.1:" + anyone.record(PYTHON, "-c", program)[0].stdout.strip()
    files = by("name", report(anyone, "--by", "file")["files"])
    assert (files["data"]["written"], files["data"]["read"]) == (1000, 300)
    sockets = by("name", report(anyone, "--by", "socket")["files"])
    assert sockets[f"socket to {address}"]["written"] == sockets[f"accepted on {address}"]["read"] == 5
    assert "data" not in sockets


def test_diff(user):
    user.record(PERL, user.write("app.pl", APP), "10")
    old = by("function", report(user)["functions"])["Config::load"]
    (user.folder / "trace").rename(user.folder / "old")
    user.record(PERL, "app.pl", "5000")
    new = by("function", report(user)["functions"])["Config::load"]
    result = report(user, "--diff", "old")
    row = by("function", result["functions"])["Config::load"]
    assert (row["old_self"], row["new_self"], row["change"]) == (old["self"], new["self"], new["self"] - old["self"])
    failure = by("from", result["failures"])["Config::load"]
    assert (failure["old_calls"], failure["new_calls"]) == (10, 5000)
    assert re.match(r"old: .*app.pl 10: .*\nnew: .*app.pl 5000: ", user.tool("report", "--diff", "old", "trace").stdout)
    assert user.tool("report", "--diff", "old", "-o", "old", "trace").returncode == 2


# `hog` keeps the interpreter's lock until `starved` has run; `holder` keeps a lock of the program's.
LOCKS = {
    "python": ([PYTHON, "-c", """
import threading, time
done, lock = [], threading.Lock()
def hog():
    while not done: pass
def starved():
    for _ in range(10): time.sleep(0.001)
    done.append(1)
def blocked():
    with lock: pass
def holder():
    with lock:
        threading.Thread(target=blocked).start()
        time.sleep(0.5)
threading.Thread(target=hog).start()
starved()
holder()
"""], "GIL", "Lock"),
    "ruby": ([RUBY, "--disable-gems", "-e", """
LOCK = Mutex.new
def hog = (nil until $done)
def starved = (3.times { IO.select(nil, nil, nil, 0.001); File.read('/dev/null') }; $done = true)
def blocked = LOCK.synchronize {}
def holder = LOCK.synchronize { Thread.new { blocked }.tap { sleep 0.5 } }
Thread.new { hog }
Thread.pass
starved
holder.join
"""], "GVL", "Mutex"),
}


@pytest.mark.parametrize("command, interpreter_lock, own_lock", LOCKS.values(), ids=LOCKS)
def test_locks_of_an_interpreter(anyone, command, interpreter_lock, own_lock):
    _, trace = anyone.record(*command)
    rows = {(row["lock"].removesuffix(" or GVL"), row["from"].removeprefix("Object#")): row
            for row in report(anyone)["locks"]}
    threads = {frame.name.removeprefix("Object#"): str(frame.entry["tid"]) for frame in trace.frames}
    assert rows[interpreter_lock, "starved"]["threads"] == threads["starved"]
    assert rows[interpreter_lock, "starved"]["released_by"].endswith("hog")
    assert rows[own_lock, "blocked"]["threads"] == threads["blocked"]
    assert [lock for lock, function in rows if function == "holder" and lock != interpreter_lock] == []


def test_a_mutex_is_a_lock_and_a_condition_is_not(user):
    program = user.compile("locks.c", """
        #include <pthread.h>
        #include <unistd.h>
        pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
        void* blocked(void* unused) { pthread_mutex_lock(&mutex); pthread_mutex_unlock(&mutex); return unused; }
        int main() {
          pthread_t thread;
          pthread_cond_t never = PTHREAD_COND_INITIALIZER;
          struct timespec soon = {time(0) + 1};
          pthread_mutex_lock(&mutex);
          pthread_cond_timedwait(&never, &mutex, &soon);
          pthread_create(&thread, 0, blocked, 0);
          while (*(volatile int*)&mutex != 2) usleep(1000);
          usleep(200000);
          pthread_mutex_unlock(&mutex);
          return pthread_join(thread, 0);
        }""")
    _, trace = user.record(program)
    (row,) = report(user)["locks"]
    (wait,) = [frame for frame in trace.calls("syscall:futex") if frame.entry["args"][2] == 2]
    assert (row["lock"], row["threads"], row["time"]) == ("mutex", str(wait.entry["tid"]), wait.end["duration"])


@pytest.mark.parametrize("options, status, message", [
    (["--function", "nobody"], 1, "--function nobody never matched"),
    (["--slowest", "2"], 2, "--slowest requires --function"),
    (["--by", "colour"], 2, "colour not in {file,socket}"),
    (["--diff", "app.pl"], 1, "app.pl is not a recording"),
])
def test_mistakes(user, options, status, message):
    user.record(PERL, user.write("app.pl", "1"))
    result = user.tool("report", *options, "trace")
    assert (result.returncode, result.stdout) == (status, "") and message in result.stderr


def test_names_stay_text(user):
    user.record(PERL, "-MSub::Util=set_subname", "-e", r'set_subname("a\e[2J\n\xff", sub { -e "\e]0;x\a" for 1 .. 99 })->()')
    for options in ([], ["--json"], ["--by", "file"], ["--function", "a*"]):
        shown = user.tool("report", "--top", "999", *options, "trace").stdout
        assert "[2J" in shown and not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\udc80-\udcff]", shown)
