"""Programs that were not written for these tests, against other tools' counts."""

import re
from collections import Counter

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
