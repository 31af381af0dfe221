"""USDT probes in D scripts, and building C programs with -h and -G."""

import re
import subprocess
from pathlib import Path

import pytest
from attaching import Service
from harness import read_line, wait_until
from libraries import LANGUAGES, Bpftrace, command, tell
from test_providers import DECLARE

PROVIDER = """/* What the database is doing. */
provider database {
    probe query__start(const char *sql, uint64_t id);
    probe query__done(char *, int);
    probe mixed(int8_t, unsigned short, row_t, struct row *, double, string);
    probe packet(void *, size_t);
    probe idle();
};
#pragma D attributes Evolving/Evolving/Common provider database provider
"""

PROGRAM = r"""
#include <stdio.h>
#include <string.h>
#include <sys/sdt.h>
#include "database.h"
typedef long row_t;
__attribute__((noinline)) static void run(const char* sql, int id) {
  DATABASE_QUERY_START(sql, id);
  usleep(20000 * id);
  if (DATABASE_QUERY_DONE_ENABLED()) DATABASE_QUERY_DONE((char*)sql, -id);
}
int main(int count, char** words) {
  char sql[32];
  if (count > 1) { puts("ready"); fflush(stdout); getchar(); }
  run(strcpy(sql, "SELECT 1"), 1);
  run(strcpy(sql, "SELECT 22"), 2);
  DATABASE_MIXED(255, -1, (row_t)-7, NULL, 1.0, words[count]);
  DATABASE_PACKET("a\0b\7", 4);
  DATABASE_IDLE();
  DTRACE_PROBE(other, probe);
  printf("%d%d\n", !!DATABASE_QUERY_DONE_ENABLED(), !!DATABASE_IDLE_ENABLED());
}
"""

TIMES = r"""
database$target:::query-start { self->ts = timestamp; }
database$target:::query-done /self->ts/ {
    printf("%s %d in %s took %d\n", copyinstr(arg0), arg1, probefunc, timestamp - self->ts); self->ts = 0;
}
"""


def link(workspace, name):
    return str(Path(workspace.stratrace).parents[1] / "lib/stratrace/bin" / name)


def output(workspace):
    return (workspace.folder / "out").read_text().strip().splitlines()


def build(workspace):
    workspace.write("database.d", PROVIDER)
    assert workspace.tool("-h", "-s", "database.d").returncode == 0
    return workspace.compile("app.c", PROGRAM, "-Wall", "-Wextra", "-Werror")


def test_a_script_prints_each_query_and_its_time(user):
    program = build(user)
    assert user.run(program).stdout == "00\n"
    run = user.tool("-q", "-s", user.write("times.d", TIMES), "-c", program, "-o", "out")
    assert (run.returncode, run.stdout, run.stderr) == (0, "10\n", "")
    first, second = (line.rsplit(" ", 1) for line in output(user))
    assert (first[0], second[0]) == ("SELECT 1 -1 in run took", "SELECT 22 -2 in run took")
    assert int(first[1]) > 10_000_000 and int(second[1]) > 30_000_000  # It slept for longer.


def test_a_flow_trace_shows_the_declared_types(user):
    _, trace = user.record(build(user))
    assert [(hit["name"], hit["args"]) for hit in trace.marks if hit.get("usdt")][-4:-2] == [
        ("database:query-done", ["SELECT 22", -2]),
        ("database:mixed", [-1, 65535, -7, "NULL", "0x3ff0000000000000", "NULL"])]


def test_a_script_copies_memory_and_runs_on_a_recording(user):
    script = r"""database$target:::packet { this->b = (char *)copyin(arg0, arg1); printf("%c%d\n", this->b[2], this->b[3]); }
                 database$target:::mixed { printf("%s\n", copyinstr(arg5)); }"""
    program = build(user)
    live = user.tool("-qn", script, "-c", program, "-o", "out")
    assert output(user) == ["b7"] and "invalid address (0x0)" in live.stderr
    assert user.tool("record", "-o", "trace", "-s", user.write("copy.d", script), program).returncode == 0
    assert user.tool("-qs", "copy.d", "-r", "trace").stdout.strip() == "b7"
    user.record(program)
    assert user.tool("-qs", user.write("times.d", TIMES), "-r", "trace").stdout.count(" took ") == 2
    assert "the recording has no hit of other" in user.tool("-qn", "other$target:::probe", "-r", "trace").stderr
    assert "D_NOT_RECORDED" in user.tool("-qs", "copy.d", "-r", "trace").stderr
    user.record(program, options=["--layers", "syscall"])
    assert "D_NOT_RECORDED" in user.tool("-qs", "times.d", "-r", "trace").stderr


def test_listing(user):
    listed = user.tool("-ln", "database$target:::query-*", "-n", "other$target:::", "-c", build(user))
    assert [re.sub(r"\d+", "", line).split() for line in listed.stdout.splitlines()[1:]] == [
        ["database", "app", "run", "query-done"], ["database", "app", "run", "query-start"],
        ["other", "app", "main", "probe"]]
    assert "D_PDESC_ZERO" in user.tool("-n", "python$target:::no-such-probe", "-c", "/usr/bin/python3 -c 0").stderr
    assert "no module had the USDT probe 'absent:x'" in user.tool("-n", "absent$target:::x", "-c", "./app").stderr


MAKEFILE = """app: app.o second.o probes.o
\t$(CXX) -Wl,--fatal-warnings -o $@ $^
app.o second.o: database.h
CXXFLAGS = -O2 -fPIC
second.o: CXXFLAGS += -Dmain=unused -flto
database.h: database.d
\tdtrace -C -xnolibs -h -s $< -o $@
probes.o: database.d app.o second.o
\tdtrace -64 -G -s $^ -o $@
"""


def test_a_makefile_written_for_dtrace_builds(root):
    for name, text in {"Makefile": MAKEFILE, "database.d": PROVIDER, "app.cc": PROGRAM, "second.cc": PROGRAM}.items():
        root.write(name, text)
    root.put_toolchain_on_path()
    made = root.run("make", env={"PATH": f"{Path(link(root, 'dtrace')).parent}:{root.environment['PATH']}"})
    assert made.returncode == 0, made.stderr
    assert not re.search(r"GNU_STACK.*RWE", subprocess.check_output(["readelf", "-lW", root.folder / "app"], text=True))
    program = root.start("./app", "wait")
    read_line(program.stdout)
    bpftrace = Bpftrace(root, program.pid, r'usdt:*:database:query__done { printf("%s %d\n", str(arg0), arg1); }')
    assert tell(program) == "10"
    assert sorted(bpftrace.lines(2)) == ["SELECT 1 -1", "SELECT 22 -2"]


def test_the_links_act_as_dtrace_and_dtruss(user):
    assert user.run(link(user, "dtrace"), "-qn", 'BEGIN { printf("hello\\n"); exit(0); }').stdout.strip() == "hello"
    assert user.run(link(user, "dtrace")).stderr.startswith("dtrace: no probes specified")
    traced = user.run(link(user, "dtruss"), "-t", "write", "echo", "hello")
    assert re.search(r'write\(1, "hello\\n", 6\)\s+= 6', traced.stderr)


@pytest.mark.parametrize("text, arguments, message", [
    ("BEGIN {}", [], "the script defines no probes"),
    ("provider app2 { probe x(); };", [], "D_PROV_BADNAME"),
    ("provider app { probe x(" + ", ".join(["int"] * 13) + "); };", [], "probe app:::x has 13 parameters; the limit is 12"),
    ("provider app { probe a__b(); probe a_b(); };", [], "both need the macro APP_A_B"),
    ("provider app { probe x() };", [], "line 1"),
    ("provider app { probe x(); };", ["-o", "app.d"], "would overwrite app.d")])
def test_a_wrong_definition_writes_nothing(user, text, arguments, message):
    refused = user.tool("-h", "-s", user.write("app.d", text), *arguments)
    assert refused.returncode != 0 and message in refused.stderr
    assert [path.read_text() for path in user.folder.iterdir()] == [text]


ORDERS = r'shop$target:::order-placed { printf("%s %d %s\n", copyinstr(arg0), arg1, probemod); }'
SERVE = {"perl": 'print "ready\\n";'
                 'while (<STDIN>) { $placed->fire("tea", 2); print "ready ", 0 + $placed->enabled, "\\n" }',
         "python": 'print("ready")\nfor _ in sys.stdin: placed.fire("tea", 2); print("ready", int(placed.enabled))',
         "ruby": 'puts :ready; (placed.fire("tea", 2); puts "ready #{placed.enabled? ? 1 : 0}") while gets'}


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_script_waits_for_a_provider_that_is_declared_later(user, libraries, language):
    words = command(libraries, language, DECLARE[language] + SERVE[language])
    user.write("start", "exec " + " ".join("'" + word.replace("'", "'\\''") + "'" for word in words))
    run = user.tool("-qn", ORDERS, "-o", "out", "-c", "sh start", stdin_text="\n\n")
    assert (run.stdout, run.stderr) == ("ready\nready 1\nready 1\n", "")
    assert output(user) == ["tea 2 shop.usdt"] * 2


def test_attaching_raises_the_semaphore_and_detaching_lowers_it(user, libraries):
    service = Service(user, *command(libraries, "perl", DECLARE["perl"] + SERVE["perl"]))
    listed = user.tool("-lP", "shop$target", "-p", str(service.pid)).stdout
    assert [line.split()[-1] for line in listed.splitlines()[1:]] == ["idle", "order-placed", "wide"]
    for _ in range(2):
        tracer = user.start(user.stratrace, "-qn", ORDERS.replace("}", "exit(0); }"), "-p", str(service.pid))
        wait_until(lambda: tell(service.process) == "ready 1")
        assert tracer.communicate(timeout=60) == ("tea 2 shop.usdt\n\n", "")
        assert tell(service.process) == "ready 0"


def test_a_script_sees_the_probes_of_debians_python(root):
    run = root.tool("-qn", 'python$target:::import-find-load-start /copyinstr(arg0) == "json"/ { printf("found\\n"); }'
                    'python$target:::gc-start /arg0 == 2/ { full = 1; } END { trace(full); }',
                    "-c", "/usr/bin/python3 " + root.write("app.py", "import gc, json; gc.collect()"))
    assert run.stdout.split() == ["found", "1"], run.stderr
