"""dtrace(1)'s command line, and running scripts on recordings."""

import os
import pty
import re
import signal

import pytest
from harness import PERL, notes, read_line

HELLO = 'BEGIN { printf("hello"); exit(0); }'


def test_flags_bundle_and_may_follow_the_script(user):
    user.write("t.d", HELLO)
    for arguments in (["-qn", HELLO], ["-n", HELLO, "-q"], ["-qs", "t.d"], ["-st.d", "-xquiet", "-xdebug", "-b", "4m"]):
        result = user.tool(*arguments)
        assert (result.returncode, result.stdout, result.stderr) == (0, "hello\n", "")
    assert user.tool("-qs", "/dev/stdin", stdin_text=HELLO).stdout == "hello\n"


def test_sources_share_one_program_and_each_says_what_it_matched(user):
    result = user.tool("-n", "BEGIN, END { x = 2; }", "-s", user.write("t.d", "BEGIN { exit(x); }"))
    assert result.returncode == 2
    assert notes(result) == ["stratrace: description 'BEGIN, END ' matched 2 probes",
                             "stratrace: script 't.d' matched 1 probe"]


@pytest.mark.parametrize("option, text, expected", [
    ("-P", "dtrace", ["dtrace BEGIN", "dtrace END", "dtrace ERROR"]),
    ("-m", "sched:", ["sched off-cpu", "sched on-cpu", "sched preempt", "sched sleep"]),
    ("-f", "syscall::getpp?d", ["syscall getppid entry", "syscall getppid return"]),
    ("-n", "getppid:entry", ["syscall getppid entry"]),
])
def test_listing(user, option, text, expected):
    heading, *rows = user.tool("-l", option, text).stdout.splitlines()
    assert heading == "   ID   PROVIDER            MODULE                          FUNCTION NAME"
    assert [" ".join(row.split()[1:]) for row in rows] == expected


def test_macro_arguments(user):
    user.write("t.d", 'BEGIN { printf("%s %d %s %s %d", $0, $1 * 2, $$2, $3, $pid == pid); } tick-$4 { exit(0); }')
    assert user.tool("-qs", "t.d", "--", "-21", "a b", "probename", "1ms").stdout == "t.d -42 a b BEGIN 1\n"
    assert "extraneous argument 'more' ($5 is not referenced)" in user.tool("-s", "t.d", "1", "2", "execname", "1ms",
                                                                            "more").stderr
    assert user.tool("-xdefaultargs", "-qn", 'BEGIN { printf("%d[%s]", $1, $$2); exit(0); }').stdout == "0[]\n"
    assert user.tool("-xargref", "-qn", HELLO, "spare").stdout == "hello\n"


@pytest.mark.parametrize("line", ["-qs", "-q -s", "-qs\r"])
def test_a_script_is_a_command(user, line):
    user.write("t.d", f"#!{user.stratrace} {line}\nBEGIN {{ trace($$1); exit(0); }}")
    (user.folder / "t.d").chmod(0o755)
    assert user.run("./t.d", "word").stdout == "word\n"


def test_the_preprocessor(user):
    (user.folder / "include").mkdir()
    user.write("include/mine.h", "#define TWICE(x) (2 * (x))\ntypedef struct { short a, b; } pair_t;\n")
    user.write("t.d", "#!/usr/sbin/dtrace -Cs\n#include <mine.h>\n#include <sys/stat.h>\n"
               "#include <netinet/in.h>\n#include <stdint.h>\n"
               '#ifdef BAD\nBEGIN { trace(nosuch); }\n#endif\n'
               'BEGIN { printf("%d %d %d %d", TWICE(N), sizeof (pair_t), sizeof (struct stat), '
               'sizeof (struct sockaddr_in6)); exit(0); }')
    result = user.tool("-C", "-DN=4", "-I", "include", "-qs", "t.d")
    assert (result.stdout, result.stderr) == ("8 4 144 28\n", "")
    assert "t.d: [D_IDENT_UNDEF] line 7: " in user.tool("-C", "-DN", "-DBAD", "-Iinclude", "-s", "t.d").stderr
    result = user.tool("-Cs", "t.d")
    assert result.returncode == 1 and re.search(r"\[D_CPP\].* t\.d:2:.*mine\.h", result.stderr)


def test_compiling_only_and_allowing_no_match(user):
    result = user.tool("-en", 'pid$target::main:entry { printf("%d", $target); } BEGIN { exit(3); }')
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    assert user.tool("-en", "BEGIN { trace(x); }").returncode == 1
    assert user.tool("-Zqn", "io:::start {} " + HELLO).stdout == "hello\n"


def test_output_is_appended_to_a_file(user):
    for _ in range(2):
        assert user.tool("-o", "out", "-qn", HELLO).stdout == ""
    assert (user.folder / "out").read_text() == "hello\nhello\n"
    user.tool("-o", "out", "-qn", "BEGIN { ftruncate(); }" + HELLO)
    assert (user.folder / "out").read_text() == "hello\n"
    assert user.tool("-o", "t.d", "-s", user.write("t.d", HELLO)).returncode == 2
    assert (user.folder / "t.d").read_text() == HELLO


def test_system_runs_in_its_place(user):
    script = 'BEGIN { printf("a "); system("printf %s%d", "b", 1); printf(" c"); }'
    assert user.tool("-wqn", script, "-c", "true").stdout == "a b1 c\n"


@pytest.mark.parametrize("arguments, status, message", [
    (["-k"], 2, "illegal option -- k"),
    (["-q", "-n"], 2, "option requires an argument -- n"),
    (["-n", "BEGIN", "-c", "true", "-p", "1"], 2, "only one of -c, -p and -r"),
    (["-q"], 1, "no probes specified"),
    (["-s", "absent.d"], 1, "absent.d"),
    (["-n", "BEGIN", "-x", "nosuch"], 1, "failed to set -x nosuch: Invalid option name"),
    (["-n", "BEGIN", "-x", "evaltime=soon"], 1, "it takes exec, preinit, postinit or main"),
    (["-n", "BEGIN", "-p", "x"], 1, "invalid pid: x"),
    (["-n", "BEGIN", "-c", "no-such-command"], 1, "no-such-command"),
    (["-n", "pid4194303::main:entry"], 1, "there is no such process"),
    (["-n", "BEGIN {"], 1, "invalid probe specifier BEGIN {: [D_SYNTAX] line 1: syntax error near end of input"),
])
def test_mistakes(user, arguments, status, message):
    result = user.tool(*arguments)
    assert (result.returncode, result.stdout) == (status, "") and message in result.stderr


@pytest.mark.parametrize("code, notice", [("0", "has exited"), ("exit(4)", "exited with status 4"),
                                          ("kill(9,$$)", "terminated by SIGKILL")])
def test_begin_precedes_the_program_and_end_follows_it(user, code, notice):
    result = user.tool("-n", r'BEGIN, END { printf("%d", $target); }', "-c",
                       f"{PERL}  -e\tsyswrite(STDOUT,qq(program\\n));{code}")
    _, begin, program, end, _ = result.stdout.splitlines()
    assert (result.returncode, program) == (0, "program") and ":BEGIN" in begin and ":END" in end
    assert notes(result)[-1] == f"stratrace: pid {begin.split()[-1]} {notice}"


def test_exit_ends_the_run_and_the_program(user):
    result = user.tool("-qn", "tick-1ms { exit(5); } END { trace(1); }", "-c", "sleep 600")
    assert (result.returncode, result.stdout) == (5, "1\n")
    assert user.tool("-n", "BEGIN { exit(0); }", "-c", "touch made").returncode == 0 and not (user.folder / "made").exists()


@pytest.mark.parametrize("target", [[], ["-c", "sleep 600"]])
def test_an_interrupt_runs_end(user, target):
    tracer = user.start(user.stratrace, "-qn", r'BEGIN { @ = count(); printf("ready\n"); } END { trace("end"); }', *target)
    assert read_line(tracer.stdout) == "ready\n"
    tracer.send_signal(signal.SIGINT)
    assert tracer.communicate(timeout=60)[0].split() == ["end", "1"] and tracer.returncode == 0


def test_a_closed_pipe_ends_the_run(user):
    tracer = user.start(user.stratrace, "-qn", r'tick-1ms { printf("tick\n"); }', "-c", "sleep 600")
    assert read_line(tracer.stdout) == "tick\n"
    tracer.stdout.close()
    assert tracer.wait(timeout=60) == 0


def test_the_targets_text_cannot_drive_a_terminal(user):
    user.write("t.pl", r'open my $file, "<", "odd\e[2Jname"')
    script = r'syscall::openat:entry /strstr(copyinstr(arg1), "odd")/ { printf("%s%s", "\033[1m", copyinstr(arg1)); }'
    ours, theirs = pty.openpty()
    user.run(user.stratrace, "-qn", script, "-c", f"{PERL} t.pl", stdout=theirs)
    assert os.read(ours, 100).strip() == b"\033[1modd\\x1b[2Jname"
    os.close(ours)
    os.close(theirs)


WORK = 'sub store { syswrite STDOUT, "x" x $_[0] } open STDOUT, ">", "/dev/null"; store($_) for 1 .. 3'
NEEDY = r"""
perl$target:::sub-entry { self->sub = copyinstr(arg0); self->cpu = vtimestamp; }
pid$target:libc:write:entry { printf("%s %s %d\n", self->sub, copyinstr(arg1, arg2), uid == $1); }
syscall::write:entry { @[stringof(copyin(arg1, arg2))] = sum(vtimestamp >= self->cpu); }
"""


def test_a_recording_made_for_a_script_gives_what_a_live_run_does(anyone):
    uid = str(anyone.identity.get("user", os.getuid()))
    anyone.write("t.d", NEEDY)
    anyone.write("t.pl", WORK)
    assert anyone.tool("record", "-s", "t.d", "--arg", uid, "-o", "trace", PERL, "t.pl").returncode == 0
    replayed = anyone.tool("-qs", "t.d", uid, "-r", "trace")
    assert replayed.stdout.split() == "store x 1 store xx 1 store xxx 1 x 1 xx 1 xxx 1".split()
    assert replayed.stdout == anyone.tool("-qs", "t.d", uid, "-c", f"{PERL} t.pl").stdout
    assert len(anyone.read().calls("native:write")) == 3


def test_a_plain_recording_serves_what_it_has_and_refuses_the_rest(user):
    user.tool("record", "-o", "trace", PERL, user.write("t.pl", WORK))
    script = ('perl$target:::sub-entry, pid$target::write:entry { @[probefunc] = count(); } '
              'pid$target:libc:write:entry { n += arg2; }'
              'syscall::openat:entry /copyinstr(arg1) == "/dev/null"/ { trace(execname); } END { printa(" %s=%@d", @); '
              'printf(" %d", n); }')
    assert user.tool("-qn", script, "-r", "trace").stdout == "perl main::store=3 write=3 6\n"
    for clause, lack in [("pid$target::memset:entry", "the native functions *:memset"),
                         ("pid$target::write:entry { trace(copyinstr(arg1)); }", "the memory that it reads at *:write"),
                         ("pid$target::write:entry { trace(arg4); }", "arg3 of *:write"),
                         ("syscall::write:entry { trace(copyinstr(arg1)); }",
                          "what arg1 of the system call write points to"),
                         ("syscall:::entry { trace(vtimestamp); }", "vtimestamp"),
                         ("fbt::vfs_read:entry", "kernel functions")]:
        result = user.tool("-n", HELLO, "-n", clause, "-r", "trace")
        assert (result.returncode, result.stdout) == (1, "") and f"[D_NOT_RECORDED] it lacks {lack};" in result.stderr
