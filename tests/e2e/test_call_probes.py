"""The call probes that the packages give a stock interpreter, as bpftrace sees them."""

import os
import re
from collections import Counter

import pytest
from attaching import status, wait_until_asleep
from harness import read_line, wait_until
from libraries import LANGUAGES, Bpftrace, command, tell

each_language = pytest.mark.parametrize("language", LANGUAGES)

# Each prints its pid, perhaps in a forked child, and then for each line calls `work` and prints "done".
PROGRAMS = {
    "perl": """package Shop; sub leaf { 1 } sub fail { leaf(); die } sub tail { goto &leaf } sub by { $a <=> $b }
        use Devel::Stratrace 'probes'; use List::Util ();
        sub work { leaf() for 1 .. 98; eval { fail() }; tail(); my @sorted = sort by 2, 1; List::Util::max(1) }
        if (@ARGV && fork) { wait; exit } print "$$\\n";
        sub serve { while (<STDIN>) { work(); print "done\\n" } } serve()""",
    "python": """import stratrace.probes, threading
class Shop:
    def leaf(self): pass
def fail(): Shop().leaf(); raise KeyError
def numbers(): yield Shop().leaf()
def work():
    for _ in range(97): Shop().leaf()
    try: fail()
    except KeyError: list(numbers())
    thread = threading.Thread(target=Shop().leaf); thread.start(); thread.join()
if sys.argv[1:] and os.fork(): os.wait(); sys.exit()
print(os.getpid())
def serve():
    for line in sys.stdin: work(); print("done")
serve()""",
    "ruby": """require 'stratrace/probes'
        class Shop
          def self.leaf = 1
          def self.fail = (leaf; raise)
          def self.work = (97.times { leaf }; (fail rescue nil); Fiber.new { leaf }.resume; Thread.new { leaf }.join)
        end
        (Process.wait; exit) if ARGV.any? && fork
        puts $$
        def serve; (Shop.work; puts :done) while $stdin.gets; end; serve""",
}

# The probe's name with {} for entry or return, its arguments, and what they are for `leaf`.
PROBES = [
    ("perl", "perl:sub__{}", "str(arg0), str(arg1), arg2, str(arg3)", "leaf, -e, 2, Shop"),
    ("perl", "perl_dtrace:function__{}", "str(arg0), str(arg1), arg2", "leaf, -e, 2"),
    ("python", "stratrace_python:function__{}", "str(arg1), str(arg0), arg2", "leaf, <string>, 4"),
    ("ruby", "stratrace_ruby:method__{}", "str(arg0), str(arg1), str(arg2), arg3", "Shop, leaf, -e, 4"),
    ("ruby", "ruby:function__{}", "str(arg0), str(arg1), str(arg2), arg3", "Shop, leaf, -e, 4"),
]


def count_calls(root, program, pid, probe, arguments):
    """The entries and the returns of one round of work, by their arguments."""
    clauses = [f"usdt:*:{probe.format(end)} {{ @at_{end}[{arguments}] = count(); }}"
               for end in ("entry", "return")]
    wait_until_asleep(pid)
    bpftrace = Bpftrace(root, pid, " ".join(clauses))
    wait_for_watcher(pid)
    assert tell(program) == "done"
    wait_until_asleep(pid)  # Its last line arrives before the calls that wrote it have returned.
    lines = [line for line in bpftrace.finish() if "IO, gets" not in line]  # It is still waiting in that.
    return [dict(re.fullmatch(r"@\w+\[(.*)\]: (\d+)", line).groups() for line in lines if line.startswith(name))
            for name in ("@at_entry", "@at_return")]


def wait_for_watcher(pid):
    """Until the watcher, if there is one, has slept a few more times."""
    def sleeps():
        return sum(int(status(thread)["voluntary_ctxt_switches"]) for thread in watchers)
    watchers = [thread for thread in os.listdir(f"/proc/{pid}/task") if status(thread)["Name"] == "stratrace"]
    before = sleeps()
    wait_until(lambda: not watchers or sleeps() >= before + 4)


@pytest.mark.parametrize("language, probe, arguments, leaf", PROBES, ids=[probe for _, probe, *_ in PROBES])
def test_bpftrace_counts_equal_entries_and_returns(root, libraries, language, probe, arguments, leaf):
    program = root.start(*command(libraries, language, PROGRAMS[language]))
    entries, returns = count_calls(root, program, int(read_line(program.stdout)), probe, arguments)
    assert entries == returns and entries[leaf] == "100"


@each_language
def test_a_forked_child_serves_one_listener_after_another(root, libraries, language):
    _, probe, arguments, leaf = next(row for row in PROBES if row[0] == language)
    program = root.start(*command(libraries, language, PROGRAMS[language], "fork"))
    child = int(read_line(program.stdout))
    for _ in range(2):
        entries, returns = count_calls(root, program, child, probe, arguments)
        assert entries == returns and entries[leaf] == "100"
        wait_for_watcher(child)
        assert tell(program) == "done"
    program.communicate(timeout=60)
    assert program.returncode == 0


@pytest.mark.parametrize("language, probe, name", [
    ("python", "python:function__entry", 1), ("ruby", "ruby:method__entry", 1), ("perl", "perl:sub__entry", 0)])
def test_gdb_stops_at_the_standard_names(root, libraries, language, probe, name):
    program = root.start(*command(libraries, language, PROGRAMS[language]))
    pid = int(read_line(program.stdout))
    with open(f"/proc/{pid}/maps") as maps:
        library = re.search(r"/\S*[Pp]robes\.so", maps.read())[0]
    gdb = root.start("gdb", "-nx", "-batch", "-readnever", "-p", str(pid), "-ex", f"break -probe-stap {library}:{probe}",
                     "-ex", "continue", "-ex", rf'printf "in %s\n", $_probe_arg{name}')
    # It is given work until gdb has seen some.
    wait_until(lambda: tell(program) and gdb.poll() is not None)
    assert re.search(r"(?m)^in [\w<>]+$", gdb.stdout.read())


@pytest.mark.parametrize("language, probe", [("perl", "perl:sub-*(string)"), ("python", "stratrace_python:*(string,string)"),
                                             ("ruby", "stratrace_ruby:method-*(string,string)")])
def test_stratrace_listens_without_root_while_its_own_adapter_runs(user, libraries, language, probe):
    tracer = user.start(user.stratrace, "record", "-o", "trace", "--usdt", probe,
                        *command(libraries, language, PROGRAMS[language]))
    assert tracer.communicate("\n\n", timeout=60)[0].split()[1:] == ["done", "done"] and tracer.returncode == 0
    trace = user.read()
    hits = Counter(hit["name"].rpartition("-")[2] for hit in trace.marks if hit.get("usdt") and "leaf" in hit["args"])
    assert hits == {"entry": 200, "return": 200}
    assert sum(frame.name.endswith("leaf") for frame in trace.in_layer(language)) == 200


def test_perls_threads_have_the_probes_too(user, libraries):
    _, trace = user.record(*command(libraries, "perl", """use threads; use Devel::Stratrace 'probes'; sub leaf {}
        my $span = span 'all'; $_->join for map { threads->create(sub { leaf() for 1 .. 5000 }) } 1 .. 3"""),
                           options=["--usdt", "perl:sub-return(string)", "--layers", "syscall"])
    assert sorted(Counter(hit["tid"] for hit in trace.marked("perl:sub-return") if hit["args"][0] == "leaf").values()) == [
        5000] * 3
