"""The kernel layer on any kernel that permits BPF: waits, faults, signals, forks and exits."""

import os
import signal

import pytest
from harness import PERL, SLEEPERS, notes, read_line


@pytest.mark.parametrize("source", ["kernel", "inline"])
@pytest.mark.parametrize("language", SLEEPERS)
def test_a_sleep_shows_its_kernel_stack_under_the_call_that_slept(root, language, source):
    command, callers = SLEEPERS[language]
    trace = root.record_unchanged(*command, options=["--syscalls", source])
    wait = trace.longest_sleep_under(*callers)
    assert wait["frame"].entry["layer"] == "syscall" and wait["frame"].parent.entry["layer"] == "native"
    assert any("nanosleep" in name or "poll" in name for name in wait["stack"]) and "schedule" not in wait["stack"]
    outer = trace.only(callers[0]).end
    assert 900_000_000 < wait["duration"] <= outer["off_cpu"] <= outer["duration"]


def test_a_thread_that_loses_the_cpu_is_marked_as_preempted(root):
    code = "sub spin { my $sum; $sum += $_ for 1 .. 5e6 } my $child = fork; spin(); wait if $child"
    trace = root.record_unchanged("taskset", "-c", str(min(os.sched_getaffinity(0))), PERL, "-e", code)
    waits = [mark for mark in trace.marked("preempted") if mark["frame"] and mark["frame"].stack()[0].name == "main::spin"]
    assert len({mark["pid"] for mark in waits}) == 2 and not any("stack" in mark for mark in waits)


def test_signals_forks_and_exits_appear_in_place(root):
    tracer = root.start(root.stratrace, "record", "-o", "trace", PERL, "-e", r"""
        $| = 1; sub handler {} $SIG{USR1} = \&handler;
        sub spawn { my $pid = fork or kill(TERM => $$), exit; waitpid $pid, 0 } spawn();
        sub pause { print "$$\n"; <STDIN> } pause(); unpack 'p', pack 'Q', 64""")
    pid = int(read_line(tracer.stdout))
    os.kill(pid, signal.SIGUSR1)
    tracer.communicate("\n", timeout=60)
    trace = root.read()
    (fork,) = trace.marked("fork")
    child = fork["child"]
    assert fork["frame"].is_under("perl:main::spawn", "native:fork")
    # An ignored SIGCHLD is delivered only if the child ends while Perl's fork still has every signal blocked.
    signals = [mark for mark in trace.marked("signal") if mark["signal"] != "SIGCHLD"]
    assert sorted(tuple(map(mark.get, ("signal", "pid", "sender", "address"))) for mark in signals) == [
        ("SIGSEGV", pid, None, "0x40"), ("SIGTERM", child, child, None), ("SIGUSR1", pid, os.getpid(), None)]
    assert [(mark["pid"], mark["status"]) for mark in trace.marked("exit")] == [
        (child, "killed by SIGTERM"), (pid, "killed by SIGSEGV")]


def test_a_major_fault_appears_where_it_happened(root):
    program = root.compile("cold.c", r"""
        #define _GNU_SOURCE
        #include <fcntl.h>
        #include <stdio.h>
        #include <sys/mman.h>
        #include <sys/resource.h>
        #include <unistd.h>
        __attribute__((noipa)) int touch(const char* page) { return *page + 1000; }
        int main(void) {
          const int file = open("/var/tmp", O_TMPFILE | O_RDWR, 0600);
          if (write(file, "cold", 4) != 4 || fsync(file) || posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED)) return 1;
          const char* page = mmap(0, 4096, PROT_READ, MAP_SHARED, file, 0);
          struct rusage before, after;
          getrusage(RUSAGE_SELF, &before);
          touch(page);
          getrusage(RUSAGE_SELF, &after);
          printf("%ld %p", after.ru_majflt - before.ru_majflt, page);
        }""")
    result, trace = root.record(program, options=["--native", "cold:touch"])
    count, address = result.stdout.split()
    if count == "0":
        pytest.skip("/var/tmp is not on a disk")
    assert [mark["address"] for mark in trace.marked("major fault") if mark["frame"]] == [address]


def test_a_live_trace_says_where_a_stuck_program_sleeps(root):
    tracer = root.start(root.stratrace, "run", "--under", "stuck", PERL, "-e", "sub stuck { <STDIN> } stuck()")
    assert any(" so far in " in line and "pipe_read" in line for line in tracer.stderr)


def test_a_wait_that_the_recording_cuts_short_is_kept(root):
    root.record(PERL, "-e", "sleep 1", options=["--duration", "0.5s"])
    assert "do_nanosleep" in [mark for mark in root.read().marked("asleep") if mark.get("end") == "open"][0]["stack"]


def test_kernel_functions_are_traced_or_refused_in_one_line(root):
    result, trace = root.record(PERL, "-e", "select undef, undef, undef, 0.01", options=["--kernel-depth", "2"])
    assert bool(trace.in_layer("kernel")) != (["kernel functions not traced" in note for note in notes(result)] == [True])
    assert trace.marked("asleep") and not os.path.exists("/run/stratrace")
