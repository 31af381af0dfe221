"""What the cases cannot say about the script layer."""

import shutil
from pathlib import Path

import pytest
from harness import PERL, PYTHON, RUBY, notes

DIVE = """
import sys, threading
sys.setrecursionlimit(200_000)
def dive(n): return 0 if n == 0 else 1 + dive(n - 1)
def run(): print(dive(int(sys.argv[1])))
run()
threading.stack_size(int(sys.argv[2]))
thread = threading.Thread(target=run)
thread.start()
thread.join()
"""


def python_version(workspace):
    return int(workspace.run(PYTHON, "-c", "import sys; print(sys.version_info[1])").stdout)


def dive_arguments(workspace):
    """Before 3.11, Python itself needs C stack for each call."""
    return ["100000", "65536"] if python_version(workspace) >= 11 else ["5000", "4194304"]


def test_deep_python_recursion_is_traced_whole_even_on_a_small_stack(user):
    depth, stack = dive_arguments(user)
    trace = user.record_unchanged(PYTHON, "-c", DIVE, depth, stack)
    assert len(trace.calls("python:dive")) == 2 * (int(depth) + 1)


def test_deep_python_recursion_beside_greenlet_does_not_crash(user):
    if user.run(PYTHON, "-c", "import greenlet").returncode != 0:
        pytest.skip(f"{PYTHON} has no greenlet")
    depth, stack = dive_arguments(user)
    result, trace = user.record(PYTHON, "-c", "import greenlet" + DIVE, depth, stack)
    assert (result.returncode, result.stdout) == (0, f"{depth}\n" * 2)
    whole = len(trace.calls("python:dive")) == 2 * (int(depth) + 1)
    assert whole or (trace.lost and "recursion was too deep" in result.stderr)


def test_a_step_of_a_python_asyncio_task_carries_its_name(user):
    trace = user.record_unchanged(PYTHON, "-c", """if True:
        import asyncio
        async def inner(): await asyncio.sleep(0)
        async def job(): await inner()
        async def main(): await asyncio.gather(*(asyncio.create_task(job(), name=name) for name in "xy"))
        asyncio.run(main())""")
    assert [(call.entry["task"], call.end["end"]) for call in trace.calls("python:job")] == [
        ("x", "suspended"), ("y", "suspended"), ("x", "returned"), ("y", "returned")]
    assert "-> job  <string>:4  [task x]" in user.tool("show", "trace").stdout


@pytest.mark.parametrize("interpreter, name, source, label", [
    ([PERL], "app.pl", "\n\nsub work { 1 }\nwork()", "perl:main::work"),
    ([PYTHON, "-I"], "app.py", "\n\ndef work():\n    pass\nwork()", "python:work"),
    ([RUBY], "app.rb", "\n\ndef work\n  1\nend\nwork", "ruby:Object#work"),
])
def test_the_first_screen_shows_the_users_code_and_where_it_is(user, interpreter, name, source, label):
    entry = user.record_unchanged(*interpreter, user.write(name, source)).only(label).entry
    assert entry["file"].endswith(name) and entry["line"] == 3
    assert any(f"work  {name}:3" in line for line in user.tool("show", "trace").stdout.splitlines()[:100])


def test_perl_python_and_ruby_in_one_recording(anyone):
    anyone.write("inner.rb", "def in_ruby = Process.ppid\nin_ruby")
    anyone.write("middle.py", f"import subprocess\ndef in_python(): subprocess.run(['{RUBY}', 'inner.rb'])\nin_python()")
    trace = anyone.record_unchanged(PERL, "-e", f"sub in_perl {{ system '{PYTHON}', 'middle.py' }} in_perl()")
    calls = [trace.only(label) for label in ("perl:main::in_perl", "python:in_python", "ruby:Object#in_ruby")]
    assert len({call.entry["pid"] for call in calls}) == 3
    assert trace.calls("syscall:getppid")[-1].is_under("ruby:Object#in_ruby", "native:getppid")


def test_python_through_a_virtualenv_and_a_shim(user):
    assert user.run(PYTHON, "-m", "venv", "--without-pip", "venv").returncode == 0
    (user.folder / user.write("shim", '#!/usr/bin/env bash\nexec "$(dirname "$0")/venv/bin/python" "$@"\n')).chmod(0o755)
    trace = user.record_unchanged("./shim", "-c", "import sys\ndef where(): print(sys.prefix)\nwhere()")
    assert trace.only("python:where") and trace.run.stdout.endswith("/venv\n")


def test_through_bundle_exec(user):
    user.write("Gemfile", "")
    trace = user.record_unchanged("bundle", "exec", "ruby", "-e", "def bundled = p(defined?(Bundler))\nbundled")
    assert trace.only("ruby:Object#bundled")


def test_ruby_ractors_run_unharmed_and_are_named_as_unseen(user):
    trace = user.record_unchanged(RUBY, "-W0", "-e", """
        def churn = 100_000.times.sum { |number| "item #{number}".size }
        ractors = Array.new(3) { Ractor.new { churn } }
        p churn, ractors.map { |ractor| ractor.respond_to?(:value) ? ractor.value : ractor.take }""")
    assert trace.calls("ruby:Object#churn")
    assert len(trace.calls("ruby:Object#churn")) == 4 or "outside the main Ractor" in trace.run.stderr


def test_a_ractor_may_start_in_the_middle_of_a_collection(user):
    user.record_unchanged(RUBY, "-W0", "--disable-gems", "-e", """
        GC.stress = true
        ractor = Ractor.new { 1 }
        p(ractor.respond_to?(:value) ? ractor.value : ractor.take)""")


def test_an_interpreter_without_an_adapter_gets_the_other_layers_and_a_command_that_adds_one(user):
    shutil.copytree(Path(user.stratrace).parents[1], user.folder / "bare")
    adapters = user.folder / "bare/lib/stratrace/adapters"
    (adapters / "ruby.so").replace(adapters / "perl.so")  # One that does not fit, under the name of one that would.
    user.stratrace, user.environment["XDG_DATA_HOME"] = str(user.folder / "bare/bin/stratrace"), str(user.folder)
    program = [PERL, "-e", "sub f { getppid } f()"]

    trace = user.record_unchanged(*program)
    assert trace.only("syscall:getppid").is_under("native:getppid") and not trace.in_layer("perl")
    (note,) = [line for line in notes(trace.run) if "no adapter" in line]
    user.put_toolchain_on_path()
    assert user.run("sh", "-c", note.partition("add one with: ")[2]).returncode == 0
    assert user.record_unchanged(*program).only("syscall:getppid").is_under("perl:main::f")
