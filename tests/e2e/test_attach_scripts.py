"""Attaching to running interpreters: open frames, leaving, and coming back."""

import re
from pathlib import Path

import pytest
from attaching import SERVICES, Service, Tracer, outline, status, traces_left
from harness import PERL, PYTHON, RUBY, read_line

OWN = ("serve", "wait_for_job", "handle", "marker")


def own_outline(trace, language, names=OWN):
    lines = [line.replace(SERVICES[language][2], "") for line in outline(trace, language)]
    lines = [line for line in lines if line.strip(" ?") in names]
    margin = len(lines[0]) - len(lines[0].lstrip())
    return [line[margin:] for line in lines]


@pytest.mark.parametrize("how", ["detach", "kill"])
@pytest.mark.parametrize("language", SERVICES)
def test_a_blocked_service_is_joined_left_and_joined_again(anyone, language, how):
    service = Service.of(anyone, language)
    descriptors = sorted(Path(f"/proc/{service.pid}/fd").iterdir())
    for _ in range(2):
        tracer = Tracer(anyone, "-p", service.pid)
        service.work()
        trace = tracer.detach()
        assert own_outline(trace, language) == ["serve?", "  wait_for_job?", "  handle", "    marker", "  wait_for_job"]
        waiting = next(frame for frame in trace.frames if frame.name == f"{service.prefix}wait_for_job")
        assert waiting.end["end"] == "returned"
        blocked = next(frame for frame in trace.in_layer("syscall") if frame.entry["tid"] == service.pid)
        assert waiting in blocked.stack() and blocked.parent.entry["inferred"] and blocked.parent.end["value"] > 0
        assert traces_left(service.pid) == []

        tracer = Tracer(anyone, "-p", service.pid)
        getattr(tracer, how)()
        service.work()
        assert traces_left(service.pid) == [] and status(service.pid)["TracerPid"] == "0"
    assert sorted(Path(f"/proc/{service.pid}/fd").iterdir()) == descriptors
    assert service.finish() == "handled 4\n"


@pytest.mark.parametrize("language", SERVICES)
def test_a_tracer_that_is_killed_can_be_followed_at_once(anyone, language):
    service = Service.of(anyone, language)
    first = Tracer(anyone, "-p", service.pid)
    service.work()
    first.kill()
    second = Tracer(anyone, "-p", service.pid, "--skip", "*marker")
    service.work()
    assert own_outline(second.detach(), language) == ["serve?", "  wait_for_job?", "  handle", "  wait_for_job"]
    assert service.finish() == "handled 2\n"


HUNG = {
    "perl": [PERL, "-Mthreads", "-e", "sub stuck { sleep 100 } sub other { stuck() } sub first { stuck() }"
             "threads->create('other')->detach; sleep 1 until `cat /proc/$$/task/*/wchan` =~ /nanosleep/; $| = 1;"
             "print qq(ready\\n); first()"],
    "python": [PYTHON, "-c", "import threading, time\nlock = threading.Lock(); lock.acquire()\n"
               "def stuck(): lock.acquire()\ndef other(): stuck()\ndef first(): stuck()\n"
               "threading.Thread(target=other).start(); time.sleep(0.2); print('ready', flush=True); first()"],
    "ruby": [RUBY, "--disable-gems", "-e", "def stuck = sleep(100)\ndef other = stuck\ndef first = stuck\n"
             "t = Thread.new { other }; Thread.pass until t.stop?; puts 'ready'; $stdout.flush; first"],
}


@pytest.mark.parametrize("language", HUNG)
def test_a_hung_process_shows_where_each_thread_is(anyone, language):
    if language == "perl" and "useithreads=define" not in anyone.run(PERL, "-V").stdout:
        pytest.skip("this Perl has no threads")
    service = Service(anyone, *HUNG[language])
    service.wait_until_all_asleep()
    tracer = Tracer(anyone, "-p", service.pid)
    service.wait_until_all_asleep()
    trace = tracer.detach()
    prefix = f"{language}:{SERVICES[language][2]}"
    blocked = [frame for frame in trace.frames if frame.entry["layer"] == "syscall"]
    threads = {outer: {frame.entry["tid"] for frame in blocked if frame.is_under(prefix + outer, prefix + "stuck")}
               for outer in ("first", "other")}
    assert threads["first"] == {service.pid} and len(threads["other"] - {service.pid}) == 1


# Each is blocked in `inner`, and then leaves it and `middle` by an exception.
RAISING = {
    "perl": [PERL, "-e", "$| = 1; sub inner { print qq(ready\\n); <STDIN>; die } sub middle { inner() } sub after { }"
             "sub outer { eval { middle() }; after(); print qq(ready\\n); <STDIN> } outer()"],
    "python": [PYTHON, "-uc", "def inner(): input('ready\\n'); raise KeyError\ndef middle(): inner()\ndef after(): pass\n"
               "def outer():\n try: middle()\n except KeyError: after(); input('ready\\n')\nouter()"],
    "ruby": [RUBY, "--disable-gems", "-e", "$stdout.sync = true; def inner; puts 'ready'; gets; raise; end\n"
             "def middle = inner; def after; end; def outer; middle; rescue; after; puts 'ready'; gets; end; outer"],
}


@pytest.mark.parametrize("language", RAISING)
def test_inferred_frames_end_when_an_exception_passes(user, language):
    service = Service(user, *RAISING[language])
    tracer = Tracer(user, "-p", service.pid)
    service.work()
    trace = tracer.detach()
    names = own_outline(trace, language, ("outer", "middle", "inner", "after"))
    assert names == ["outer?", "  middle?", "    inner?", "  after"]
    ends = {frame.end["end"] for frame in trace.frames if frame.name.endswith(("middle", "inner"))}
    assert ends == {"returned" if language == "ruby" else "unwound"}


def test_perl_code_that_was_compiled_before_is_traced_in_all_its_ways(user):
    service = Service(user, PERL, "-MList::Util=first", "-e", """$| = 1;
        sub by_size { $a <=> $b } sub target { } sub after { }
        sub leaver { print "ready\\n"; <STDIN>; goto &target }
        sub looper { leaver(); last LOOP }
        sub outer { LOOP: { looper() } { my @x = sort by_size 2, 1; } &first(\\&after, 1); require Text::Abbrev;
                    print "ready\\n"; <STDIN> }
        outer()""")
    tracer = Tracer(user, "-p", service.pid, "--script", "main::*", "--script", "*::first", "--script", "require Text*")
    service.work()
    trace = tracer.detach()
    assert outline(trace, "perl") == ["main::outer?", "  main::looper?", "    main::leaver?", "    main::target",
                                      "  main::by_size", "  List::Util::first", "    main::after",
                                      "  require Text/Abbrev.pm"]
    ends = [frame.end["end"] for frame in trace.frames if frame.entry["layer"] == "perl"]
    assert ends[:3] == ["open", "unwound", "replaced"]


def test_python_is_left_as_it_was_found(user):
    service = Service(user, PYTHON, "-uc", """import gc, sys
class Table:
    def __getitem__(self, key): return key
def look(table): return table[0]
def state(): return sys.getprofile(), sys.gettrace(), gc.callbacks, hasattr(sys, 'monitoring') and sys.monitoring.get_tool(4)
gc.collect()
classes = object.__subclasses__()
before = state()
for _ in range(100): look(Table())
input('ready\\n')
for _ in range(100): look(Table())
assert object.__subclasses__() == classes
gc.collect()
input('ready\\n')
print(state() == before)""")
    tracer = Tracer(user, "-p", service.pid)
    service.work()
    counts = tracer.detach().counts("python")
    assert counts["look"] == counts.get("Table.__getitem__", counts["__getitem__"]) == 100
    assert counts["garbage collection"] >= 1
    service.send()
    assert service.finish() == "True\n"


SWITCHING = {
    "python": [PYTHON, "-uc", "import greenlet\nmain = greenlet.getcurrent()\ndef after(): pass\n"
               "def parked(): main.switch()\ndef body(): parked(); after()\n"
               "def outer():\n other = greenlet.greenlet(body); other.switch()\n"
               " input('ready\\n'); other.switch(); after(); input('ready\\n')\nouter()"],
    "ruby": [RUBY, "--disable-gems", "-e", "$stdout.sync = true; def after; end; def parked = Fiber.yield\n"
             "def body; parked; after; end\ndef outer; other = Fiber.new { body }; other.resume; puts 'ready'; gets\n"
             "other.resume; after; puts 'ready'; gets; end; outer"],
}


@pytest.mark.parametrize("language", SWITCHING)
def test_a_suspended_lane_gets_its_frames_when_it_resumes(user, language):
    if language == "python" and user.run(PYTHON, "-c", "import greenlet").returncode != 0:
        pytest.skip("this Python has no greenlet")
    service = Service(user, *SWITCHING[language])
    tracer = Tracer(user, "-p", service.pid)
    service.work()
    trace = tracer.detach()
    name = f"{language}:{SERVICES[language][2]}"
    inside, outside = trace.calls(name + "after")
    assert (inside.parent.label, outside.parent.label) == (name + "body", name + "outer")
    assert inside.entry["lane"] != outside.entry["lane"] and inside.parent.entry["inferred"]


def test_ruby_c_methods_are_traced_on_request(user):
    service = Service.of(user, "ruby")
    for options, wanted in ((), False), (("--ruby-c-methods",), True):
        tracer = Tracer(user, "-p", service.pid, *options)
        service.work()
        names = own_outline(tracer.detach(), "ruby", OWN + ("IO#gets",))
        assert (names[:4] == ["serve?", "  wait_for_job?", "    IO#gets?", "  handle"]) == wanted, names


def test_ruby_may_start_a_ractor_from_one_that_is_older_than_the_attach(user):
    service = Service(user, RUBY, "-W0", "--disable-gems", "-e", """
        def result(ractor) = ractor.respond_to?(:value) ? ractor.value : ractor.take
        $stdout.sync = true
        older = Ractor.new { Ractor.receive && result(Ractor.new { 7 }) }
        puts "ready"
        $stdin.gets
        GC.stress = true
        older.send(true)
        p result(older)""")
    tracer = Tracer(user, "-p", service.pid)
    assert service.finish() == "7\n"
    assert tracer.process.wait(timeout=60) == 0 and user.read().calls("ruby:Object#result")


def test_ruby_under_yjit_is_traced_on_request(user):
    if user.run(RUBY, "--yjit", "-e", "exit RubyVM::YJIT.enabled?").returncode != 0:
        pytest.skip("this Ruby has no YJIT")
    service = Service.of(user, "ruby", interpreter=[RUBY, "--yjit", "--disable-gems"])
    for options, wanted in ((), 0), (("--ruby-yjit",), 1):
        tracer = Tracer(user, "-p", service.pid, *options)
        service.work()
        assert len(tracer.detach().calls("ruby:Object#handle")) == wanted
        assert ("--ruby-yjit" in tracer.said) == (not wanted)


@pytest.mark.parametrize("language", SERVICES)
def test_truss_names_the_script_line_of_a_running_process(anyone, language):
    service = Service.of(anyone, language)
    tracer = Tracer(anyone, "-p", service.pid, verb=("truss", "--output", "calls"))
    service.work()
    tracer.stop()
    line = next(number for number, text in enumerate(SERVICES[language][3].splitlines(), 1) if "ready" in text)
    assert re.search(rf'writev?\(1, \[?"ready.*wait_for_job.*service\.\w+:{line}\b', (anyone.folder / "calls").read_text())


@pytest.mark.parametrize("language", SERVICES)
def test_run_shows_a_stuck_service_with_no_event(user, language):
    service = Service.of(user, language)
    tracer = Tracer(user, "-p", service.pid, verb=("run",), wait=False)
    while not re.search(r"-> \S*wait_for_job .*\[inferred\]", line := read_line(tracer.process.stderr)):
        assert line
    tracer.stop()
    assert service.finish() == "handled 0\n"


PROFILED = """import cProfile, pstats, sys
def marker(): pass
def wait_for_job(): print("ready", flush=True); sys.stdin.readline(); {later}
def handle(): marker()
def serve(): wait_for_job(); handle(); handle()
returns = []
def own(frame, event, value): returns.append(frame.f_code.co_name) if event == "return" else None
{first}
serve(); marker(); sys.setprofile(None)
print({count}, sys.gettrace())"""


@pytest.mark.parametrize("first, later, count", [
    ("profile = cProfile.Profile(); profile.enable()", "",
     "sum(row[0] for key, row in pstats.Stats(profile).stats.items() if key[2] == 'marker')"),
    ("sys.setprofile(own)", "", "returns.count('marker')"),
    ("", "(lambda: sys.setprofile(own))()", "returns.count('marker')"),
], ids=["cProfile", "setprofile", "set after the attach"])
def test_open_python_frames_end_in_a_thread_that_has_its_own_profiler(user, first, later, count):
    if user.run(PYTHON, "-c", "import sys; sys.exit(sys.version_info < (3, 10))").returncode:
        pytest.skip("Python 3.9 has no second hook that is safe to borrow")
    service = Service(user, PYTHON, "-c", PROFILED.format(first=first, later=later, count=count))
    tracer = Tracer(user, "-p", service.pid)
    assert service.finish() == "3 None\n" and tracer.process.wait(60) == 0
    assert own_outline(user.read(), "python") == [
        "serve?", "  wait_for_job?", "  handle", "    marker", "  handle", "    marker", "marker"]


def test_a_python_that_is_shutting_down_is_said_to_be(user):
    service = Service(user, PYTHON, "-c", "import os\nclass Slow:\n def __del__(self, os=os):\n"
                      "  os.write(1, b'ready\\n'); os.read(0, 1)\nslow = Slow()")
    tracer = Tracer(user, "-p", service.pid)
    service.wait_until_all_asleep()
    assert tracer.detach().calls("syscall:read") and "Python was already shutting down" in tracer.said
    assert service.finish() == ""
