"""record --last, --trigger and --no-strings."""

import re
import signal

import pytest
from attaching import Service, Tracer, outline
from harness import PERL, PYTHON, RUBY, notes

# Times vary, so each call takes about a byte.
FLOOD = "sub leaf { } sub flood { leaf() for 1 .. 300_000 } sub newest { } sub outer { flood(); newest(); $_[0]->() }"


@pytest.mark.parametrize("ending, status", [("exit 3", 3), ("kill 'SEGV', $$", -signal.SIGSEGV)])
def test_the_newest_events_are_written_at_the_end_under_their_open_frames(anyone, ending, status):
    result, trace = anyone.record(PERL, "-e", f"{FLOOD} outer(sub {{ {ending} }})", options=["--last", "32K"])
    assert result.returncode == status
    calls = outline(trace, "perl")
    assert calls[:2] == ["main::outer?", "  main::flood?"] and calls[-2:] == ["  main::newest", "  main::__ANON__"]
    assert 1000 < len(trace.calls("perl:main::leaf")) < 300_000


def test_the_file_stays_near_the_size_of_the_window(user):
    assert user.tool("record", "-o", "trace", "--last", "1M", PERL, "-e", "sub leaf { } leaf() for 1 .. 1e7").returncode == 0
    # The names are extra, and so is one reading of the ring, whose size depends on timing.
    assert 900 << 10 < (user.folder / "trace").stat().st_size < 2 << 20


@pytest.mark.parametrize("command, file", [
    ([PERL, "-e", "eval('sub { }')->() for 1 .. 100_000"], "(eval N)"),
    ([PYTHON, "-c", "for i in range(100_000): exec(compile('0', f'<rule-{i}>', 'exec'))"], "<rule-N>"),
], ids=["perl", "python"])
def test_code_compiled_again_and_again_stops_adding_names(user, command, file):
    _, trace = user.record(*command, options=["--last", "32K", "--layers", "script"])
    assert {frame.entry["file"] for frame in trace.frames if re.match(r"\(eval|<rule", frame.entry["file"])} == {file}


def test_a_run_that_fits_is_whole(user):
    trace = user.record_unchanged(PERL, "-e", "sub f { } f()", options=["--last", "64M"])
    assert len(trace.calls("perl:main::f")) == 1 and not any(frame.entry.get("inferred") for frame in trace.frames)


def test_suspended_fibers_and_other_threads_keep_their_frames(user):
    _, trace = user.record(RUBY, "--disable-gems", "-e", """def leaf; end; def woken; end
        def parked; Fiber.yield; woken; end; def waiting(queue); queue.pop; woken; end
        fiber = Fiber.new { parked }; fiber.resume; queue = Queue.new; thread = Thread.new { waiting(queue) }
        Thread.pass until thread.stop?; 300_000.times { leaf }; fiber.resume; queue << 1; thread.join""",
                           options=["--last", "32K"])
    parents = [frame.parent for frame in trace.calls("ruby:Object#woken")]
    assert [frame.name for frame in parents if frame.entry["inferred"]] == ["Object#parked", "Object#waiting"]


def test_sigusr1_writes_a_file_each_time_and_the_service_runs_on(anyone):
    service = Service.of(anyone, "python")
    tracer = Tracer(anyone, "--last", "1M", "-p", service.pid)
    for count, name in enumerate(["trace", "trace.2"], 1):
        service.work()
        tracer.process.send_signal(signal.SIGUSR1)
        tracer.wait_for(f"wrote {name} on SIGUSR1")
        assert len(anyone.read(name).calls("python:handle")) == count
    tracer.stop()
    assert len(anyone.read("trace.3").calls("python:handle")) == 2


def test_a_slow_call_is_kept_whatever_follows(user):
    program = f"{FLOOD} sub nap {{ select undef, undef, undef, $_[0] }} nap(0); nap(1); outer(sub {{ }})"
    result, trace = user.record(PERL, "-e", program, options=["--last", "256K", "--trigger", "main::nap:900ms"])
    assert "stratrace: wrote trace because main::nap took longer than 900.0 ms" in notes(result)
    assert [frame.end["end"] for frame in trace.calls("perl:main::nap")] == ["returned", "returned"]
    assert user.read("trace.2").calls("perl:main::newest")


def test_a_call_that_never_ends_sets_off_the_trigger(user):
    service = Service.of(user, "perl")
    tracer = Tracer(user, "--last", "1M", "--trigger", "wait_for_job:50ms", "-p", service.pid, wait=False)
    tracer.wait_for("wrote trace because")
    assert outline(user.read(), "perl") == ["main::serve?", "  main::wait_for_job?"]


@pytest.mark.parametrize("options, said", [(["--last", "1K"], "at least 16K"), (["--trigger", "f:1s"], "--last"),
                                           (["--last", "1M", "--trigger", "f"], "NAME:DURATION"),
                                           (["--last", "1M", "--max-size", "1M"], "--max-size")])
def test_bad_options_are_refused(user, options, said):
    result = user.tool("record", "-o", "trace", *options, "true")
    assert result.returncode == 2 and said in result.stderr


@pytest.mark.parametrize("options", [[], ["--last", "1M"]])
def test_no_strings_keeps_argument_text_out(anyone, options):
    program = anyone.write("p.py", "import os, sys, time\nos.access(sys.argv[1], 0); time.sleep(0.001)\n"
                           "os.execv('/bin/true', ['true', sys.argv[1]])")
    for no_strings in [], ["--no-strings"]:
        anyone.record(PYTHON, program, "hunter2", options=options + no_strings)
        assert ("hunter2" in anyone.tool("export", "--format", "jsonl", "trace").stdout) == (not no_strings)
    assert anyone.read().calls("syscall:access")
