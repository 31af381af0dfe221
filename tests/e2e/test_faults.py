"""Whatever goes wrong, the program is unharmed, the tracer ends, and every event is shown or counted."""

import json
import os
import random
import signal
import time
from collections import Counter

import pytest
from attaching import Service, status
from harness import PERL, notes, read_line, wait_until

ROUNDS = int(os.environ.get("STRATRACE_TEST_ROUNDS", 2))

PRELUDE = """#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>
__attribute__((noipa)) long leaf(long value) { return value + 1; }
"""
LEAF = ["--native", "program:leaf", "--layers", "native,syscall"]


def build(workspace, source):
    return workspace.compile("program.c", PRELUDE + source)


def tally(workspace):
    """How many entries each function has, and how many events were lost. The trace is too long to hold."""
    report = json.loads(workspace.tool("report", "--json", "--top", "1000", "trace").stdout)
    return {row["function"]: row["calls"] for row in report["functions"]}, report["recordings"][0]["lost"]


def test_a_thousand_threads_at_once(anyone):
    program = build(anyone, """static pthread_barrier_t all;
        static void* work(void* unused) { pthread_barrier_wait(&all); for (int i = 0; i < 20; ++i) leaf(i); return 0; }
        int main(void) {
          static pthread_t threads[1000];
          pthread_barrier_init(&all, 0, 1000);
          for (int i = 0; i < 1000; ++i) pthread_create(&threads[i], 0, work, 0);
          for (int i = 0; i < 1000; ++i) pthread_join(threads[i], 0);
        }""")
    calls = Counter(frame.entry["tid"] for frame in anyone.record_unchanged(program, options=LEAF).calls("native:leaf"))
    assert Counter(calls.values()) == {20: 1000}


def test_ten_thousand_short_children(anyone):
    program = build(anyone, """int main(void) {
          int sound = 0;
          for (int i = 0, status; i < 10000 + 8; ++i) {
            if (i < 10000 && fork() == 0) _exit(leaf(6));
            if (i >= 8) sound += wait(&status) > 0 && WEXITSTATUS(status) == 7;
          }
          printf("%d", sound);
        }""")
    result = anyone.tool("record", "-o", "trace", *LEAF, program)
    entries, lost = tally(anyone)
    assert (result.stdout, entries["leaf"], lost) == ("10000", 10000, 0), result.stderr


def test_a_hundred_million_mutual_tail_calls(user):
    program = build(user, """long pong(long left);
        __attribute__((noipa)) long ping(long left) { return left == 0 ? 42 : pong(left - 1); }
        __attribute__((noipa)) long pong(long left) { return ping(left - 1); }
        int main(int count, char** words) { printf("%ld", ping(atol(words[1]))); }""")
    result = user.tool("record", "-o", "trace", "--native", "program:p?ng", "--layers", "native", program, "100000000")
    entries, lost = tally(user)
    assert (result.stdout, notes(result), entries["ping"], entries["pong"], lost) == ("42", [], 50_000_001, 50_000_000, 0)


STORM = """static volatile long handled;
    static void on_timer(int number) { leaf(-2); ++handled; }
    int main(void) {
      char line;
      long sum = 0;
      puts("ready"), fflush(stdout), read(0, &line, 1);
      signal(SIGALRM, on_timer);
      setitimer(ITIMER_REAL, &(struct itimerval){{0, 50}, {0, 50}}, 0);
      for (long i = 0; i < 100000; ++i) sum = leaf(sum);
      signal(SIGALRM, SIG_IGN);
      printf("%ld %ld\\n", sum, handled), fflush(stdout), read(0, &line, 1);
    }"""


@pytest.mark.parametrize("on_full", ["wait", "drop"])
def test_signals_land_in_probes_while_the_tracer_stops_and_starts(user, on_full):
    service = Service(user, user.stratrace, "record", "-o", "trace", "--on-full", on_full, *LEAF[:2], "--layers", "native",
                      build(user, STORM))
    service.process.send_signal(signal.SIGSTOP)
    service.send()
    for number in [signal.SIGCONT, signal.SIGSTOP] * 10 + [signal.SIGCONT]:
        time.sleep(0.002)
        service.process.send_signal(number)
    total, handled = map(int, read_line(service.process.stdout).split())
    service.process.communicate(timeout=60)
    trace = user.read()
    assert total == 100000 and 2 * len(trace.frames) + trace.lost == 2 * (total + handled)
    assert trace.lost == 0 or on_full == "drop"


CHURN = """$| = 1; sub leaf { $_[0] + 1 }
sub child { my $pid = fork || exec $^X, '-e', 'sub f { 3 } exit f()'; waitpid $pid, 0; $? >> 8 }
print "ready $$\\n"; my $sum; for (1 .. 12) { $sum = leaf($sum) for 1 .. 20000; $sum += child(); require List::Util }
print "$sum\\n"; <STDIN>"""


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_the_tracer_is_killed_at_a_random_instant(anyone, seed):
    tracer = anyone.start(anyone.stratrace, "record", "-o", "trace", PERL, "-e", CHURN)
    read_line(tracer.stdout)
    time.sleep(random.Random(seed).uniform(0, 0.1))
    tracer.kill()
    assert read_line(tracer.stdout) == "240036\n"
    assert anyone.read().lost == 0


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_the_program_is_killed_at_a_random_instant(anyone, seed):
    tracer = anyone.start(anyone.stratrace, "record", "-o", "trace", "--skip", "*leaf", PERL, "-e", CHURN)
    pid = int(read_line(tracer.stdout).split()[1])
    time.sleep(random.Random(seed).uniform(0, 0.1))
    os.kill(pid, signal.SIGKILL)
    assert tracer.wait(60) == -signal.SIGKILL
    assert "cut short" not in anyone.tool("show", "--depth", "1", "trace").stderr and anyone.read().lost == 0


@pytest.mark.parametrize("options", [[], ["--last", "1M"]])
def test_a_full_disk_stops_the_tracing_but_not_the_program(root, options):
    script = 'mount -t tmpfs -o size=16K none full && "$@"; echo status $?; "$1" show --depth 1 full/trace >/dev/null'
    (root.folder / "full").mkdir()
    result = root.run("unshare", "--mount", "sh", "-c", script, "sh", root.stratrace, "record", *options, "-o", "full/trace",
                      PERL, "-e", CHURN)
    assert result.stdout.endswith("240036\nstatus 0\n") and "No space left on device" in result.stderr
    assert options or (result.returncode == 0 and "was cut short" in result.stderr)


def test_a_program_that_is_stopped_and_continued_loses_nothing(anyone):
    tracer = anyone.start(anyone.stratrace, "record", "-o", "trace", "--script", "*child", PERL, "-e", CHURN)
    pid = int(read_line(tracer.stdout).split()[1])
    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: status(pid)["State"].startswith("T"))
    os.kill(pid, signal.SIGCONT)
    assert tracer.communicate(timeout=60)[0] == "240036\n" and len(anyone.read().calls("perl:main::child")) == 12
