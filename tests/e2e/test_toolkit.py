"""The installed D scripts, each run as a command on the same program in all three languages."""

import re
from pathlib import Path

import pytest
from harness import PERL, PYTHON, ROOT, RUBY

# fib is called 15 times; grab asks for 8 MB at once; look opens a missing file; nap sleeps, holding a lock that
# blocked then wants.
PROGRAMS = {
    "perl": ([PERL], "main::", """
use threads; use threads::shared;
my $lock :shared;
sub fib { return $_[0] < 2 ? 1 : fib($_[0] - 1) + fib($_[0] - 2) }
sub grab { my $text = 'x' x $_[0]; return }
sub look { open my $file, '<', '/no/such'; return }
sub blocked { lock $lock; return }
sub nap { lock $lock; my $thread = threads->create(\\&blocked); select undef, undef, undef, 0.3; return $thread }
fib(5); grab(8_000_000); look(); nap()->join;
"""),
    "python": ([PYTHON, "-S"], "", """
import threading, time
lock = threading.Lock()
def fib(n): return 1 if n < 2 else fib(n - 1) + fib(n - 2)
def grab(size): b'x' * size
def look():
    try: open('/no/such')
    except OSError: pass
def blocked():
    with lock: pass
def nap():
    with lock: threading.Thread(target=blocked).start(); time.sleep(0.3)
fib(5); grab(8_000_000); look(); nap()
"""),
    "ruby": ([RUBY, "--disable-gems"], "Object#", """
LOCK = Mutex.new
def fib(n) = n < 2 ? 1 : fib(n - 1) + fib(n - 2)
def grab(size) = 'x' * size
def look = (File.open('/no/such') rescue nil)
def blocked = LOCK.synchronize {}
def nap = LOCK.synchronize { Thread.new { blocked }.tap { sleep 0.3 } }
fib(5); grab(8_000_000); look; nap.join
"""),
}

# `@` stands for what the language puts before a function's name.
EXPECTED = {
    "flow.d": r"(\d+ +)-> @fib\n +\1  -> @fib\n(.*\n)* +\1<- @fib  \d+ us\n +\1-> @grab\n",
    "callcounts.d": r"(?m)^ +15  @fib$",
    "calltimes.d": r"(?m)^ +(\d+) +\1 +15  @fib$",
    "slowcalls.d": r"(?m)\d +([3-9]\d\d|\d{4,})  @nap$",
    "syscalls.d": r"(?m)^ +\d+ +1 +1  openat +@look$",
    "allocations.d": r"(?m)^ +(8|16)\d{6} +\d+  @grab$",
    "opens.d": r"(?m) -1 +2  @look +/no/such$",
    "locks.d": r"(?m)^ +\d+ +\d+  0x\w+ +(pthread|sem)_\w+ +@blocked$",
}


def run_script(workspace, script, language, *arguments):
    interpreter, prefix, source = PROGRAMS[language]
    installed = Path(workspace.stratrace).parents[1]
    workspace.environment["PATH"] += f":{installed}/bin"
    result = workspace.run(installed / "share/stratrace/d" / script, "-c",
                           " ".join([*interpreter, workspace.write("program", source)]), *arguments)
    assert result.returncode == 0 and "error" not in result.stderr, result.stderr
    return result.stdout, re.escape(prefix)


@pytest.mark.parametrize("language", PROGRAMS)
@pytest.mark.parametrize("script", EXPECTED)
def test_a_script_answers_its_question(user, script, language):
    text, prefix = run_script(user, script, language)
    assert re.search(EXPECTED[script].replace("@", prefix), text), text[-3000:]


def test_slowcalls_takes_a_threshold(user):
    assert len(run_script(user, "slowcalls.d", "perl", "100000")[0].strip().splitlines()) == 1


def test_cpustacks(root):
    assert "perl`main" in run_script(root, "cpustacks.d", "perl")[0]


def test_every_script_is_tested():
    assert {path.name for path in (ROOT / "scripts/d").iterdir()} == {*EXPECTED, "cpustacks.d"}
