"""Providers that programs declare at run time, and named spans."""

import os
import re

import pytest
from attaching import Service
from harness import read_line
from libraries import LANGUAGES, Bpftrace, command, tell

each_language = pytest.mark.parametrize("language", LANGUAGES)

DECLARE = {
    "perl": """my $app = Devel::Stratrace::Provider->new(
                   shop => 'order-placed' => [qw(string integer)], wide => [(qw(integer string)) x 6], idle => []);
               my ($placed, $wide, $idle) = map { $app->probe($_) } qw(order-placed wide idle);\n""",
    "python": """app = stratrace.Provider("shop", {"order-placed": [str, int], "wide": [int, str] * 6, "idle": []})
placed, wide, idle = app.values()\n""",
    "ruby": """app = Stratrace::Provider.new('shop', 'order-placed' => [String, Integer], wide: [Integer, String] * 6,
                                             idle: [])
               placed, wide, idle = app['order-placed'], app[:wide], app[:idle]\n""",
}

FIRE = {
    "perl": r"""sub sell { $_[0]->fire($_[1], $_[2]) }
                print $placed->enabled ? "on\n" : "off\n";
                sell($placed, "th\x{e9} \x{263a}\e[0m", -9223372036854775808); sell($placed, 'x' x 5000, 1); $idle->fire;
                $wide->fire(map { ($_, "s$_") } 1 .. 6);
                fork ? wait : do { sell($placed, 'child', 2); exit }""",
    "python": r"""def sell(name, count): placed.fire(name, count)
print("on" if placed.enabled else "off")
sell("th\xe9 \u263a\x1b[0m", -2 ** 63); sell(b"x" * 5000, True); idle.fire()
wide.fire(*[value for n in range(1, 7) for value in (n, f"s{n}")])
if os.fork(): os.wait()
else: sell("child", 2)""",
    "ruby": r"""def sell(probe, *values) = probe.fire(*values)
                puts placed.enabled? ? 'on' : 'off'
                sell(placed, "th\u00e9 \u263a\e[0m", -2**63); sell(placed, 'x' * 5000, 1); idle.fire
                wide.fire(*(1..6).flat_map { |n| [n, "s#{n}"] })
                Process.wait(fork { sell(placed, :child, 2) })""",
}


@each_language
def test_a_trace_shows_each_hit_in_its_place(anyone, libraries, language):
    program = command(libraries, language, DECLARE[language] + FIRE[language])
    assert anyone.run(*program).stdout == "off\n"
    run, trace = anyone.record(*program)
    assert (run.returncode, run.stdout) == (0, "on\n"), run.stderr
    first, long, child = trace.marked("shop:order-placed")
    assert first["args"] == ["th\xe9 \u263a\x1b[0m", -2 ** 63]
    assert long["args"] == ["x" * 4095, 1]
    assert child["args"] == ["child", 2] and child["pid"] != first["pid"]
    assert all(hit["frame"].name.endswith("sell") and hit["usdt"] for hit in (first, long, child))
    assert [hit["args"] for hit in trace.marked("shop:idle")] == [[]]
    assert trace.marked("shop:wide")[0]["args"] == [value for n in range(1, 7) for value in (n, f"s{n}")]
    assert '| shop:order-placed("th\xe9 \u263a\\x1b[0m", -9223372036854775808)\n' in anyone.tool("show", "trace").stdout


def test_usdt_narrows_the_probes_and_reports_one_that_is_missing(user, libraries):
    run, trace = user.record(*command(libraries, "python", DECLARE["python"] + FIRE["python"]),
                             options=["--usdt", "sh*:idle", "--usdt", "shop:absent"])
    assert run.stdout == "off\n"
    assert [hit["name"] for hit in trace.marks if hit.get("usdt")] == ["shop:idle"]
    assert "no module had the USDT probe 'shop:absent'" in run.stderr
    refused = user.tool("run", "--usdt", "idle", "true")
    assert refused.returncode == 2 and "write PROVIDER:PROBE" in refused.stderr


WAIT_THEN_FIRE = {
    "perl": r"""print "$$\n"; <STDIN>;
                $placed->fire('tea', -42); $wide->fire(map { ($_, "s$_") } 1 .. 6);
                print $placed->enabled ? "on\n" : "off\n"; <STDIN>""",
    "python": """if sys.argv[1:] and os.fork(): os.wait(); sys.exit()
print(os.getpid()); input()
placed.fire("tea", -42); wide.fire(*[value for n in range(1, 7) for value in (n, f"s{n}")])
print("on" if placed.enabled else "off"); input()""",
    "ruby": """puts $$; $stdin.gets
               placed.fire('tea and more'[0, 3], -42); wide.fire(*(1..6).flat_map { |n| [n, "s#{n}"] })
               puts placed.enabled? ? 'on' : 'off'; $stdin.gets""",
}


@pytest.mark.parametrize("language, arguments", [*((language, []) for language in LANGUAGES), ("python", ["forked"])])
def test_bpftrace_reads_a_string_and_an_integer(root, libraries, language, arguments):
    program = root.start(*command(libraries, language, DECLARE[language] + WAIT_THEN_FIRE[language], *arguments))
    bpftrace = Bpftrace(root, int(read_line(program.stdout)), r"""
        usdt:*:shop:order__placed { printf("%s %d\n", str(arg0), arg1); }
        usdt:*:shop:wide { printf("%d %s\n", arg4, str(arg5)); }""")
    assert tell(program) == "on"
    assert sorted(bpftrace.lines(2), reverse=True) == ["tea -42", "3 s3"]


def test_gdb_stops_at_a_probe_in_a_forked_child(root, libraries):
    # The parent is gone, and with it the path by which the provider was loaded.
    program = root.start(*command(libraries, "python", DECLARE["python"] + """
if os.fork(): sys.exit()
import time
print(os.getpid())
for _ in range(6000):
    if placed.enabled: placed.fire("tea", 42); break
    time.sleep(0.01)"""))
    child = int(read_line(program.stdout))
    program.wait()
    gdb = root.run("gdb", "-nx", "-batch", "-readnever", "-p", str(child), "-ex", "break -probe-stap shop:order__placed",
                   "-ex", "continue", "-ex", r'printf "got %s %d\n", $_probe_arg0, $_probe_arg1')
    assert "got tea 42\n" in gdb.stdout, gdb.stderr


@each_language
def test_a_provider_costs_one_descriptor_and_no_thread_or_file(user, libraries, language):
    pause = {"perl": 'print "ready\\n"; <STDIN>;\n', "python": 'print("ready"); input()\n', "ruby": "puts :ready; gets\n"}
    user.environment["TMPDIR"] = str(user.folder)
    again = "{" + DECLARE[language] + "}" if language == "perl" else DECLARE[language]
    program = user.start(*command(libraries, language, pause[language] + DECLARE[language] + again + pause[language]))
    read_line(program.stdout)
    before = set(os.listdir(f"/proc/{program.pid}/fd"))
    assert tell(program) == "ready"
    (added,) = set(os.listdir(f"/proc/{program.pid}/fd")) - before
    assert os.readlink(f"/proc/{program.pid}/fd/{added}").startswith("/memfd:shop")
    assert os.listdir(user.folder) == []
    bare = Service.of(user, language)
    assert len(os.listdir(f"/proc/{program.pid}/task")) == len(os.listdir(f"/proc/{bare.pid}/task"))


def test_a_provider_loads_after_the_program_has_closed_every_descriptor(user, libraries):
    _, trace = user.record(*command(libraries, "python", """
first = stratrace.Provider("first", {"hit": [int]})["hit"]
os.closerange(3, 100)
second = stratrace.Provider("second", {"other": [], "hit": [str]})["hit"]
first.fire(1); second.fire("two")"""))
    assert [(hit["name"], hit["args"]) for hit in trace.marks if hit.get("usdt")] == [
        ("first:hit", [1]), ("second:hit", ["two"])]


def test_a_probe_goes_off_when_tracing_ends(user, libraries):
    run = user.tool("record", "-o", "trace", "--duration", "1s", *command(libraries, "python", DECLARE["python"] + """
import time
deadline = time.monotonic() + 60
while placed.enabled and time.monotonic() < deadline:
    for _ in range(1000): placed.fire("tea", 1)
    time.sleep(0.005)
print(placed.enabled)"""))
    assert run.stdout == "False\n"


def test_no_strings_leaves_out_a_probes_strings_and_a_spans_name(user, libraries):
    program = user.write("app.py", DECLARE["python"] + "with stratrace.span('secret'): placed.fire('secret', 1)")
    _, trace = user.record(*command(libraries, "python", f"exec(open('{program}').read())"), options=["--no-strings"])
    (hit,) = trace.marked("shop:order-placed")
    assert hit["args"][0].startswith("0x") and hit["args"][1] == 1 and hit["frame"].name == "(span)"


MISTAKES = {
    "python": ("for code in sys.argv[1:]:\n try: eval(code)\n except Exception as e: print(type(e).__name__, e)", {
        "placed.fire('a')": "TypeError probe shop:order-placed takes 2 arguments, not 1",
        "placed.fire(1, 1)": "TypeError argument 1 of probe shop:order-placed must be str or bytes, not int",
        "placed.fire('a', 1.0)": "TypeError argument 2 .* must be int, not float",
        "placed.fire('a', 2 ** 63)": "OverflowError argument 2",
        "print(placed.fire('\\udc80', 1))": "None",
        "stratrace.Probe()": "TypeError",
        "stratrace.Provider('app', {'x': [float]})": "TypeError probe x needs a list of int, str and bytes",
        "stratrace.Provider('app', {'x': [int] * 13})": "ValueError probe x has 13 arguments; the limit is 12",
        "stratrace.Provider('app', {'a-b': [], 'a__b': []})": "ValueError probe a__b is declared twice",
        "stratrace.Provider('app2', {'x': []})": "ValueError provider name 'app2' must not end in a digit",
        "stratrace.Provider('app', {'x\\n': []})": r"ValueError probe name 'x\?' must be letters",
        "stratrace.Provider('app', {})": "ValueError provider app must have 1 to 4096 probes"}),
    "ruby": ('ARGV.each do |code| eval(code); rescue => e; puts "#{e.class} #{e.message}"; end', {
        "placed.fire('a')": "ArgumentError probe shop:order-placed takes 2 arguments, not 1",
        "placed.fire(nil, 1)": "TypeError argument 1 of probe shop:order-placed must be a String or Symbol, not NilClass",
        "placed.fire('a', 1.0)": "TypeError argument 2 .* must be an Integer, not Float",
        "placed.fire('a', 2**63)": "RangeError",
        "app[:absent]": "KeyError",
        "Stratrace::Probe.new": "TypeError",
        "Stratrace::Provider.new('app', x: [Float])": "TypeError probe x needs an Array of Integer and String",
        "Stratrace::Provider.new('a b', x: [])": "ArgumentError provider name 'a b'"}),
    "perl": ("eval or print $@ for @ARGV", {
        "$placed->fire('a')": "probe shop:order-placed takes 2 arguments, not 1",
        "$placed->fire('a', 'many')": "argument 2 of probe shop:order-placed must be a signed 64-bit integer",
        "$placed->fire(undef, 1)": "argument 1 of probe shop:order-placed must be a string"}),
}


@each_language
def test_mistakes_raise_the_same_whether_or_not_anyone_listens(user, libraries, language):
    driver, mistakes = MISTAKES[language]
    trace = user.record_unchanged(*command(libraries, language, DECLARE[language] + driver, *mistakes))
    for line, expected in zip(trace.run.stdout.splitlines(), mistakes.values(), strict=True):
        assert re.match(expected, line)


def tree(trace, language, top):
    """The script frames from `top` down, indented."""
    lines = []
    for frame in trace.frames:
        above = [other.name for other in frame.stack() if other.entry["layer"] == language]
        if frame.entry["layer"] == language and top in above:
            end = "" if frame.end["end"] == "returned" else f" ({frame.end['end']})"
            lines.append(" " * (len(above) - above.index(top) - 1) + frame.name + end)
    return lines


SPANS = {
    "perl": ("""sub leaf {} sub fail { die }
                sub begin { span 'escapes' } sub drop { undef $_[0]; leaf() }
                { my $all = span 'all'; leaf(); eval { span failing => \\&fail };
                  my $guard = begin(); leaf(); drop($guard); leaf() }""",
             ["all", " main::leaf", " failing (unwound)", "  main::fail (unwound)", " main::begin", "  escapes (suspended)",
              " escapes", "  main::leaf", "  main::drop", "   main::leaf", " main::leaf"]),
    "python": ("""def leaf(): pass
with stratrace.span("all"):
    leaf()
    try:
        with stratrace.span("failing"): leaf(); raise KeyError
    except KeyError: leaf()""", ["all", " leaf", " failing (unwound)", "  leaf", " leaf"]),
    "ruby": ("""def leaf = 7
                Stratrace.span('all') { catch(:out) { Stratrace.span(:failing) { leaf; throw :out } }; leaf }""",
             ["all", " Kernel#catch", "  failing (unwound)", "   Object#leaf", "   Kernel#throw", " Object#leaf"]),
}


@each_language
def test_spans_show_in_the_tree(user, libraries, language):
    program, expected = SPANS[language]
    assert tree(user.record_unchanged(*command(libraries, language, program)), language, "all") == expected


def test_a_span_follows_its_task_across_awaits(user, libraries):
    trace = user.record_unchanged(*command(libraries, "python", """import asyncio
def left(): pass
def right(): pass
async def serve(name, work):
    with stratrace.span(name):
        for _ in range(3):
            work()
            await asyncio.sleep(0)
    work()
async def main(): await asyncio.gather(serve("one", left), serve("two", right))
asyncio.run(main())"""))
    assert [frame.parent.name for frame in trace.calls("python:left")] == ["one"] * 3 + ["serve"]
    assert [frame.parent.name for frame in trace.calls("python:right")] == ["two"] * 3 + ["serve"]
