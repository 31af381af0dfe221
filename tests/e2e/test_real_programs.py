"""Programs that were not written for these tests, against other tools' counts."""

import re
from collections import Counter, defaultdict

import pytest

POD2MAN = ["/usr/bin/perl", "/usr/bin/pod2man", "/usr/share/perl/5.36/Pod/Man.pm"]


def nytprof_sees(frame):
    """It has no frame for `require`, and misses calls made by the two modules that it loads before it starts."""
    caller = frame.parent.entry.get("file", "") if frame.parent else ""
    return not frame.name.startswith("require ") and not caller.endswith(("strict.pm", "XSLoader.pm"))


def test_pod2man_counts_equal_nytprofs(anyone):
    anyone.environment.update(PERL_HASH_SEED="1")
    ours = Counter(frame.name for frame in anyone.record_unchanged(*POD2MAN).in_layer("perl") if nytprof_sees(frame))
    anyone.environment.update(NYTPROF="stmts=0:slowops=0:nameanonsubs=0")
    anyone.run(POD2MAN[0], "-d:NYTProf", *POD2MAN[1:])
    listing = anyone.run(POD2MAN[0], "-MDevel::NYTProf::Data", "-e", r"""
        my $subs = Devel::NYTProf::Data->new({quiet => 1})->subname_subinfo_map;
        print $subs->{$_}->calls, " $_\n" for keys %$subs""")
    theirs = Counter()
    for count, name in re.findall(r"(?m)^(\d+) (.*?)(?:@\d+.*|\[.*\])?$", listing.stdout):
        theirs[name] += int(count)
    assert (ours - theirs, theirs - ours) == ({}, {})


def test_rst2html_counts_equal_cprofiles(anyone):
    anyone.write("page.rst", "Title\n=====\n\n" + "Some *text* with ``code``.\n\n- one\n- two\n\n" * 20)
    anyone.environment.update(PYTHONHASHSEED="1")
    command = ["/usr/bin/rst2html", "page.rst"]
    trace = anyone.record_unchanged("/usr/bin/python3", *command)
    ours = Counter((f.entry["file"], f.entry["line"]) for f in trace.in_layer("python") if "/docutils/" in f.entry["file"])
    # pstats would merge functions that start on one line, so the profiler is read directly.
    listing = anyone.run("/usr/bin/python3", "-c", """if True:
        import cProfile, runpy, sys
        sys.argv.pop(0)
        with cProfile.Profile() as profiler:
            runpy.run_path(sys.argv[0])
        for entry in profiler.getstats():
            if not isinstance(entry.code, str) and "/docutils/" in entry.code.co_filename:
                print(entry.callcount, entry.code.co_firstlineno, entry.code.co_filename, file=sys.stderr)""", *command)
    theirs = Counter()
    for count, line, file in map(str.split, listing.stderr.splitlines()):
        theirs[file, int(line)] += int(count)
    assert len(ours) > 500 and ours == theirs


def test_asciidoctor_counts_equal_tracepoints(anyone):
    anyone.write("page.adoc", "= Title\n\n" + "== Part\n\nSome *text* with `code`.\n\n* one\n* two\n\n" * 20)
    command = ["/usr/bin/asciidoctor", "-a", "reproducible", "-o", "-", "page.adoc"]
    trace = anyone.record_unchanged("/usr/bin/ruby", *command)
    ours = Counter(re.split("[#.]", f.name)[-1] for f in trace.in_layer("ruby")
                   if f.entry["line"] and "/asciidoctor" in f.entry["file"])
    anyone.write("count.rb", """
        counts = Hash.new(0)
        TracePoint.new(:call) { |point| counts[point.method_id] += 1 if point.path.include?("/asciidoctor") }.enable
        at_exit { counts.each { |name, count| $stderr.puts "#{count} #{name}" } }""")
    listing = anyone.run("/usr/bin/ruby", "-r./count", *command)
    theirs = {name: int(count) for count, name in map(str.split, listing.stderr.splitlines())}
    assert len(ours) > 100 and ours == theirs


@pytest.fixture(params=["pod2man", "rst2html", "asciidoctor", "git", "sort"])
def program(request, root):
    root.environment.update(PERL_HASH_SEED="1", PYTHONHASHSEED="1")
    root.write("page.txt", "Title\n=====\n\nSome *text*.\n\n* one\n* two\n")
    root.run("sh", "-c", "git init -q . && git add . && git -c user.name=a -c user.email=a@example.org commit -qm first")
    return {"pod2man": POD2MAN, "rst2html": ["/usr/bin/python3", "/usr/bin/rst2html", "page.txt"],
            "asciidoctor": ["/usr/bin/ruby", "/usr/bin/asciidoctor", "-a", "reproducible", "-o", "-", "page.txt"],
            "git": ["git", "log", "--stat"], "sort": ["sort", POD2MAN[-1]]}[request.param]


def test_probing_everything_changes_no_output(root, program):
    plain = root.run(*program)
    traced = root.tool("record", "-o", "trace", "--native", "*:*", *program)
    assert plain.stdout and (traced.returncode, traced.stdout, traced.stderr) == (0, plain.stdout, plain.stderr)


def test_both_sources_see_the_same_system_calls(root, program):
    # The outer tracer watches from the kernel while the inner one works from inside, so both see one run.
    inner = [root.stratrace, "record", "-o", "inner", "--layers", "syscall", "--syscalls", "inline"]
    _, outer = root.record(*inner, *program, options=["--layers", "syscall", "--syscalls", "kernel"])

    def by_thread(trace):
        threads = defaultdict(list)
        for frame in trace.in_layer("syscall"):
            result = frame.end.get("value"), frame.end.get("errno")
            threads[frame.entry["tid"]].append((frame.name, frame.entry["args"], result))
        return threads

    inline, kernel = by_thread(root.read("inner")), by_thread(outer)
    for tid, calls in inline.items():
        assert calls == kernel[tid][-len(calls):]
    # What comes before in the first thread is the launcher's and the loader's.
    first, *others = inline
    earlier = [name for name, *_ in kernel[first][:-len(inline[first])]]
    assert all(inline[tid] == kernel[tid] for tid in others)
    assert set(earlier[earlier.index("execve") + 1:]) <= {
        "brk", "mmap", "munmap", "access", "openat", "read", "pread64", "newfstatat", "close", "mprotect", "arch_prctl",
        "set_tid_address", "set_robust_list", "rseq", "prlimit64"}
