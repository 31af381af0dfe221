"""Recording a region from inside a program."""

import pytest
from libraries import LANGUAGES, command

each_language = pytest.mark.parametrize("language", LANGUAGES)

# Each calls `outside` around two recordings, the second of which an exception leaves. Inside them it reaps its
# children, of which the tracer must not be one.
REGIONS = {
    "perl": """sub outside {} sub inside { span step => sub { -e '/' }; print wait, "\\n" }
               $SIG{CHLD} = sub { print "child\\n" };
               outside(); print scalar(record first => sub { inside(); 7 }), "\\n"; outside();
               eval { my $guard = record 'second', '--layers', 'script'; inside(); inside(); die }; outside()""",
    "python": """import signal
def outside(): pass
def inside():
    with stratrace.span("step"): os.path.exists("/")
    try: os.wait()
    except ChildProcessError: print(-1)
signal.signal(signal.SIGCHLD, lambda *_: print("child"))
outside()
with stratrace.record("first"): inside()
print(7); outside()
try:
    with stratrace.record("second", "--layers", "script"): inside(); inside(); raise KeyError
except KeyError: outside()""",
    "ruby": """def outside; end
               def inside = (Stratrace.span('step') { File.exist?('/') }; p((Process.wait rescue -1)))
               trap(:CHLD) { puts :child }
               outside; p(Stratrace.record('first') { inside; 7 }); outside
               Stratrace.record('second', '--layers', 'script') { inside; inside; raise } rescue outside""",
}


@each_language
def test_only_the_region_is_recorded(anyone, libraries, language):
    run = anyone.run(*command(libraries, language, REGIONS[language]))
    assert (run.returncode, run.stdout, run.stderr) == (0, "-1\n7\n-1\n-1\n", "")
    first, second = anyone.read("first"), anyone.read("second")
    for trace, count in (first, 1), (second, 2):
        names = [frame.name for frame in trace.in_layer(language)]
        assert sum(name.endswith("inside") for name in names) == count and not any("outside" in name for name in names)
        assert [frame.parent.name[-6:] for frame in trace.calls(f"{language}:step")] == ["inside"] * count
        assert trace.lost == 0
    assert any(call.is_under(f"{language}:step") for call in first.in_layer("syscall"))
    assert not second.in_layer("syscall")


FAILING = {"perl": "for (@ARGV) { eval { record split(/,/), sub { print \"ran\\n\" } }; print $@ }",
           "python": "for words in sys.argv[1:]:\n try:\n  with stratrace.record(*words.split(',')): print('ran')\n"
                     " except RuntimeError as error: print(error)",
           "ruby": "ARGV.each do |words| Stratrace.record(*words.split(',')) { puts :ran }\n"
                   "rescue Stratrace::Error => e; puts e.message; end"}


@each_language
def test_a_recording_that_cannot_be_made_raises(user, libraries, language):
    run = user.run(*command(libraries, language, FAILING[language], "/absent/x", "x,--bogus", "/dev/full"))
    lines = run.stdout.splitlines()
    assert "/absent/x" in lines[0] and "No such file" in lines[0]
    assert "--bogus" in lines[1]
    assert "No space left" in lines[-1]


def test_a_region_in_a_thread_that_forks(user, libraries):
    run = user.run(*command(libraries, "python", """import threading
def work(): pass
def region():
    with stratrace.record("trace"):
        child = os.fork()
        work()
        if child: os.waitpid(child, 0); work()
    if not child: os._exit(0)
thread = threading.Thread(target=region); thread.start(); thread.join()"""))
    assert run.returncode == 0, run.stderr
    assert [frame.entry["pid"] == user.started[0].pid for frame in user.read().calls("python:work")].count(True) == 2
