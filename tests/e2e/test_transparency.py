"""The program does not change, whatever happens to the tracer."""

import os
import pty
import signal
import subprocess

import pytest
from harness import PERL, notes, read_line, wait_until

SELF_PORTRAIT = r"""
    opendir my $fds, '/proc/self/fd'; print join(' ', sort grep /\d/, readdir $fds), "\n";
    print "$_=$ENV{$_}\n" for sort keys %ENV;
    open my $environ, '<', '/proc/self/environ'; print join('|', grep length, split /\0/, join '', <$environ>), "\n";
    open my $status, '<', '/proc/self/status'; print grep /^(Sig(Blk|Ign|Cgt)|Threads|Umask)/, <$status>;
    open my $limits, '<', '/proc/self/limits'; print <$limits>;
    stat '/missing'; sub idle {} idle(); print $! + 0, "\n";
    print wait, "\n";
"""

# It says "ready", then keeps busy until its stdin closes.
BUSY = r"""
    $| = 1; sub spin { getppid } print "ready\n";
    my $in = ''; vec($in, 0, 1) = 1;
    until (select my $ready = $in, undef, undef, 0) { spin() for 1 .. 1000 }
    spin() for 1 .. 300_000;
    print "finished ", `echo child`; exit 5;
"""


@pytest.mark.parametrize("preload", [{}, {"LD_PRELOAD": "libm.so.6"}])
@pytest.mark.parametrize("wrapper", [[], ["sh", "-c", '"$@"; exit', "sh"]])
def test_descriptors_environment_signals_and_errno_are_as_untraced(anyone, wrapper, preload):
    anyone.environment.update(preload)
    trace = anyone.record_unchanged(*wrapper, PERL, "-e", SELF_PORTRAIT)
    assert len(trace.calls("perl:main::idle")) == 1


def test_stdin_and_stdout_are_the_programs(anyone):
    result = anyone.tool("run", "tr", "a-z", "A-Z", stdin_text="quiet\n")
    assert result.stdout == "QUIET\n"
    assert "=> read(0, " in result.stderr


def test_standard_streams_that_are_closed_stay_closed(user):
    user.run("sh", "-c", '"$@" <&- >&- 2>&-', "sh", user.stratrace, "record", "-o", "trace", "test", "-e", "/dev/fd/2")
    assert user.read().only("syscall:exit_group").entry["args"] == [1]
    assert "damaged" not in user.tool("show", "trace").stderr


def test_closing_stdout_is_seen_by_the_reader(user):
    process = user.start(user.stratrace, "record", "-o", "trace", PERL, "-e", "close STDOUT; <STDIN>")
    assert read_line(process.stdout) == ""
    assert process.poll() is None


@pytest.mark.parametrize("code, status", [("exit 42", 42), ("kill SEGV => $$", -signal.SIGSEGV)])
def test_the_tracer_ends_as_the_program_does(anyone, code, status):
    assert anyone.record(PERL, "-e", code)[0].returncode == status


@pytest.mark.parametrize("stopped_first", [False, True])
def test_the_program_outlives_a_killed_tracer(anyone, stopped_first):
    tracer = anyone.start(anyone.stratrace, "record", "-o", "trace", PERL, "-e", BUSY)
    assert read_line(tracer.stdout) == "ready\n"
    wait_until(lambda: (anyone.folder / "trace").stat().st_size > 20_000)
    if stopped_first:
        tracer.send_signal(signal.SIGSTOP)
    tracer.kill()
    assert tracer.communicate(timeout=60)[0] == "finished child\n"
    assert "was cut short" in anyone.tool("show", "-o", "/dev/null", "trace").stderr
    assert anyone.read().calls("perl:main::spin")


def test_the_program_waits_for_a_stopped_tracer_and_nothing_is_lost(anyone):
    code = '$| = 1; sub spin { getppid } print "$$\n"; <STDIN>; spin() for 1 .. 120_000'
    tracer = anyone.start(anyone.stratrace, "record", "-o", "trace", "--layers", "syscall", PERL, "-e", code)
    program = int(read_line(tracer.stdout))
    tracer.send_signal(signal.SIGSTOP)
    tracer.stdin.close()
    wait_until(lambda: "futex" in open(f"/proc/{program}/wchan").read())
    tracer.send_signal(signal.SIGCONT)
    assert tracer.wait(timeout=60) == 0
    trace = anyone.read()
    assert (trace.lost, len(trace.calls("syscall:getppid"))) == (0, 120_000)


def test_a_reader_that_leaves_early_does_not_disturb_the_program(anyone):
    code = 'sub spin {} spin() for 1 .. 2e6; open my $out, ">", "done" or die; print $out "all"'
    result = anyone.run("sh", "-c", '"$@" 2>&1 | head -n 3', "sh", anyone.stratrace, "run", PERL, "-e", code)
    assert len(result.stdout.splitlines()) == 3
    assert (anyone.folder / "done").read_text() == "all"


# Perl holds back a signal that comes just before a blocking call, so the first is awaited in short naps.
COUNTER = r"""
    $| = 1; my $count = 0; $SIG{$ARGV[0]} = sub { ++$count; print "got\n" }; print "ready\n";
    select undef, undef, undef, 0.01 until $count;
    1 until eof STDIN; select undef, undef, undef, 0.2; print "count $count\n";
"""


@pytest.mark.parametrize("name", ["INT", "TERM", "HUP"])
@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_reaches_the_program_once(user, name, send):
    tracer = user.start(user.stratrace, "record", "-o", "trace", PERL, "-e", COUNTER, name, start_new_session=True)
    assert read_line(tracer.stdout) == "ready\n"
    send(tracer.pid, signal.Signals["SIG" + name])
    assert read_line(tracer.stdout) == "got\n"
    assert tracer.communicate(timeout=60)[0] == "count 1\n"
    assert "cut short" not in user.tool("show", "trace").stderr


def test_ctrl_c_on_a_terminal_ends_the_program_and_closes_the_recording(user):
    keyboard, terminal = pty.openpty()
    tracer = user.start("setsid", "--ctty", user.stratrace, "record", "-o", "trace", PERL, "-e",
                        '$| = 1; sub nap { print "ready\n"; sleep 600 } nap()', stdin=terminal)
    assert read_line(tracer.stdout) == "ready\n"
    os.write(keyboard, b"\x03")
    assert tracer.wait(timeout=60) == -signal.SIGINT
    assert "cut short" not in user.tool("show", "trace").stderr
    assert user.read().only("perl:main::nap").end["end"] == "open"
    os.close(keyboard)
    os.close(terminal)


@pytest.mark.parametrize("option, value", [("--duration", "300ms"), ("--max-size", "64K")])
def test_a_limit_stops_the_recording_but_not_the_program(anyone, option, value):
    tracer = anyone.start(anyone.stratrace, "record", "-o", "trace", option, value, PERL, "-e", BUSY)
    while option not in (line := read_line(tracer.stderr)):
        assert line
    assert tracer.poll() is None
    shown = anyone.tool("show", "-o", "/dev/null", "trace")
    assert option in shown.stderr and "cut short" not in shown.stderr
    assert option != "--max-size" or 16_000 < (anyone.folder / "trace").stat().st_size <= 64 << 10
    assert (tracer.communicate(timeout=60)[0], tracer.returncode) == ("ready\nfinished child\n", 5)


def test_an_output_that_fills_up_stops_the_tracing_but_not_the_program(user):
    result = user.tool("run", "-o", "/dev/full", PERL, "-e", 'sub f {} f() for 1 .. 1e6; print "done"')
    assert (result.returncode, result.stdout) == (0, "done")
    assert notes(result) == ["stratrace: cannot write /dev/full: No space left on device; "
                             "tracing has stopped, and the program runs on"]


def test_a_daemon_is_followed_after_the_first_process_exits(anyone):
    code = "sub late {} exit 4 if fork; close STDOUT; close STDERR; select undef, undef, undef, 0.3; late()"
    result, trace = anyone.record(PERL, "-e", code, stdin=subprocess.DEVNULL, stdin_text=None)
    assert result.returncode == 4
    assert len(trace.calls("perl:main::late")) == 1


def test_a_seccomp_filter_that_forbids_the_agents_calls_does_not_kill(anyone):
    program = anyone.compile("jail.c", r"""
        #include <linux/seccomp.h>
        #include <sys/prctl.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        int main(void) {
          if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT)) return 1;
          for (int i = 0; i < 20000; ++i) if (write(1, "", 0)) break;
          syscall(SYS_exit, write(1, "ok", 2));
        }""")
    trace = anyone.record_unchanged(program)
    assert trace.run.stdout == "ok"
    assert "seccomp filter" in trace.run.stderr


def test_a_debuggers_child_is_left_alone(user):
    result, trace = user.record("strace", "-qq", "-e", "trace=sendmsg,getppid", PERL, "-e", "sub f { getppid } f()")
    assert result.stderr.startswith("getppid()") and "a debugger launched it" in result.stderr and not trace.in_layer("perl")
