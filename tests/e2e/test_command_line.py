"""Bad input, recordings as files, and the options that choose and show."""

import os
import pty
import re
import stat

import pytest
from harness import PERL, ROOT, notes

PROGRAM = """\
sub leaf { getppid }
sub quick { leaf() }
sub nap { select undef, undef, undef, 0.3 }
sub slow { leaf(); nap() }
quick(); slow();
"""


@pytest.fixture
def recorded(user):
    user.record(PERL, user.write("app.pl", PROGRAM))
    return user


def calls_shown(workspace, *options):
    """The CALL column of the flow trace's entries, without arguments or places."""
    lines = workspace.tool("show", *options, "trace").stdout.splitlines()[1:]
    return [match[1] for line in lines if (match := re.match(r"\S+ +\d+  .{9}( *[-=]> [\w:]+)", line))]


@pytest.mark.parametrize("arguments, status, message", [
    ([], 2, "nothing to do"),
    (["run"], 2, "no command to trace"),
    (["record", "true"], 2, "--output is required"),
    (["run", "no-such-command"], 127, "cannot run no-such-command: there is no such command"),
    (["run", "/etc/passwd"], 126, "cannot run /etc/passwd: Permission denied"),
    (["run", "/etc"], 126, "cannot run /etc: Is a directory"),
    (["run", "--frobnicate", "true"], 2, "--frobnicate"),
    (["record", "-o", "/no/such/folder", "true"], 1, "cannot write /no/such/folder: No such file"),
    (["record", "-o", "/dev/full", "true"], 1, "cannot write /dev/full: No space left"),
    (["run", "--native", "open", "true"], 2, "'open' can never match: write MODULE:FUNCTION"),
    (["run", "--native", "/lib/libc.so.6:open", "true"], 2, "base name"),
    (["run", "--layers", "native", "--skip", "x", "true"], 2, "can never match"),
    (["run", "--layers", "scripts", "true"], 2, "scripts not in"),
    (["run", "--slower-than", "5 parsecs", "true"], 2, "expected a duration"),
    (["record", "-o", "x", "--max-size", "10", "true"], 2, "at least 16K"),
    (["run", "--kernel-depth", "2", "--syscalls", "inline", "true"], 2, "--kernel-depth needs"),
    (["truss", "-ft", "opn", "true"], 2, "-t opn: there is no such system call"),
    (["show", "/etc/passwd"], 1, "/etc/passwd is not a recording"),
    (["show", "/dev/null"], 1, "is empty"),
    (["show", "missing"], 1, "cannot read missing: No such file"),
    (["export", "--format", "xml", "x"], 2, "xml not in"),
])
def test_bad_input_gets_one_message(user, arguments, status, message):
    result = user.tool(*arguments)
    assert (result.returncode, result.stdout) == (status, "")
    assert result.stderr.count("\n") == 1 and message in result.stderr


def test_a_mistake_does_not_overwrite_a_file(recorded):
    before = (recorded.folder / "trace").read_bytes()
    assert recorded.tool("record", "-o", "trace", "no-such-command").returncode == 127
    assert recorded.tool("export", "--format", "jsonl", "-o", "./trace", "trace").returncode == 2
    assert recorded.tool("record", "-o", "trace", PERL, "trace").returncode == 2
    assert (recorded.folder / "trace").read_bytes() == before


def test_options_end_at_the_command(user):
    assert user.tool("run", "-o", "/dev/null", "--startup", "echo", "-o", "--depth", "--", "x").stdout == "-o --depth -- x\n"


def test_a_script_whose_interpreter_is_missing_says_so(user):
    (user.folder / user.write("windows.sh", "#!/bin/sh\r\necho\r\n")).chmod(0o755)
    result = user.tool("record", "-o", "trace", "./windows.sh")
    assert result.returncode == 127 and "carriage return" in notes(result)[-1]


def test_a_glob_that_matched_nothing_is_reported(user):
    result, _ = user.record("true", options=["--native", "libnone.so:*", "--native", "libc.so.6:none"])
    assert "'libnone.so:*' never matched: no such module" in result.stderr
    assert "'libc.so.6:none' never matched: the module has no such symbol" in result.stderr


def test_a_recording_is_private_and_needs_no_binaries(user):
    program = user.compile("gone.c", "__attribute__((noipa)) int half(int n) { return n / 2; } int main() { half(8); }")
    user.run("sh", "-c", "umask 0; touch trace")
    user.record(program, options=["--native", "gone:half"])
    os.remove(user.folder / program)
    assert stat.S_IMODE((user.folder / "trace").stat().st_mode) == 0o600
    call = user.read().only("native:half")
    assert (call.entry["module"], call.entry["args"][0], call.end["value"]) == ("gone", 8, 4)


@pytest.mark.parametrize("spoil, message", [
    (lambda data: data[:len(data) // 2], "was cut short"),
    (lambda data: data[:len(data) // 2] + bytes(64) + data[len(data) // 2 + 64:], "is damaged at byte"),
])
def test_a_spoilt_recording_opens_up_to_its_last_whole_block(user, spoil, message):
    user.record(PERL, "-e", "sub f {} f() for 1 .. 100_000")
    (user.folder / "spoilt").write_bytes(spoil((user.folder / "trace").read_bytes()))
    assert message in user.tool("show", "-o", "/dev/null", "spoilt").stderr
    assert 0 < len(user.read("spoilt").calls("perl:main::f")) < 100_000


def test_a_recording_from_a_later_format_is_refused(recorded):
    data = bytearray((recorded.folder / "trace").read_bytes())
    data[12] = 99
    (recorded.folder / "later").write_bytes(data)
    assert "is in recording format 99" in recorded.tool("show", "later").stderr


def test_the_flow_trace_nests_all_layers(recorded):
    shown = recorded.tool("show", "--under", "quick", "trace").stdout
    assert re.sub(r"(?m)^\S+ +\d+  |  [\d.]+ [num]?s$|(?<== )\d+", "", shown).splitlines() == [
        "    TIME    TID  LAYER    CALL",
        "perl     -> main::quick  app.pl:2",
        "perl       -> main::leaf  app.pl:1",
        "libc         -> getppid()",
        "syscall        => getppid()",
        "syscall        <= getppid = ",
        "libc         <- getppid = ",
        "perl       <- main::leaf",
        "perl     <- main::quick",
    ]


def test_view_options(recorded):
    assert calls_shown(recorded, "--under", "main::slow", "--depth", "2") == [
        "-> main::slow", "  -> main::leaf", "  -> main::nap"]
    assert calls_shown(recorded, "--under", "quick", "--hide", "leaf") == [
        "-> main::quick", "  -> getppid", "    => getppid"]
    assert calls_shown(recorded, "--slower-than", "0.29s", "--under", "slow") == [
        "-> main::slow", "  -> main::nap", "    -> select", "      => pselect6"]
    trace = recorded.read()
    nap = trace.only("perl:main::nap").entry
    assert calls_shown(recorded, "--since", f"{nap['ts']}ns", "--until", f"{nap['ts']}ns")[0] == "  -> main::nap"
    assert calls_shown(recorded, "--pid", str(nap["pid"]), "--tid", str(nap["tid"])) == calls_shown(recorded)
    assert calls_shown(recorded, "--pid", "1") == calls_shown(recorded, "--tid", "1") == []
    assert re.match(r"20\d\d-\d\d-\d\d \d\d:\d\d:\d\d\.\d{6} ",
                    recorded.tool("show", "--wall-clock", "trace").stdout.splitlines()[1])
    assert "--under nothing never matched" in recorded.tool("show", "--under", "nothing", "trace").stderr


def test_start_up_is_folded_into_one_line(recorded):
    folded = recorded.tool("show", "--no-fold", "trace").stdout.splitlines()
    unfolded = recorded.tool("show", "--no-fold", "--startup", "trace").stdout.splitlines()
    (count,) = re.findall(r"interpreter start-up: (\d+) events", "\n".join(folded))
    assert len(unfolded) == len(folded) - 1 + int(count)
    assert any("-> main::quick" in line for line in folded[:12])


def test_select_options(user):
    def traced(*options):
        return user.record(PERL, user.write("app.pl", PROGRAM.replace("0.3", "0")), options=options)[1]

    assert {frame.entry["layer"] for frame in traced("--layers", "script,syscall").frames} == {"perl", "syscall"}
    assert {frame.entry["layer"] for frame in traced("--layers", "native").frames} == {"native"}
    assert set(traced("--script", "main::[ql]*").counts("perl")) == {"main::quick", "main::leaf"}
    assert set(traced("--script", "app.pl", "--skip", "*leaf").counts("perl")) == {"main::quick", "main::slow", "main::nap"}
    assert traced("--native", "libc.so*:getpp*").counts("native") == {"getppid": 2}


def test_text_from_the_program_stays_text(user):
    code = r'use Sub::Util "set_subname"; set_subname("a\e[2J\nb", sub { stat "\e]0;x\a\x9b" })->()'
    trace = user.record_unchanged(PERL, "-e", code)
    assert trace.only("perl:main::a\x1b[2J\nb")
    shown = user.tool("show", "trace").stdout
    assert r"-> main::a\x1b[2J\nb" in shown and r'"\x1b]0;x\x07\x9b"' in shown
    assert re.fullmatch(r"[ -~\n]*", shown + user.tool("export", "--format", "jsonl", "trace").stdout)


@pytest.mark.parametrize("environment, coloured", [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_on_a_terminal(recorded, environment, coloured):
    screen, terminal = pty.openpty()
    recorded.environment.update(environment)
    recorded.tool("show", "--under", "quick", "trace", stdout=terminal)
    assert (b"\x1b[32m" in os.read(screen, 4096)) == coloured
    os.close(screen)
    os.close(terminal)


def test_a_live_trace_shows_a_call_that_is_stuck(anyone):
    tracer = anyone.start(anyone.stratrace, "run", "--slower-than", "50ms", PERL, "-e", "sub stuck { <STDIN> } stuck()")
    assert any("=> read(0, " in line for line in tracer.stderr)
    assert tracer.poll() is None


def test_a_recording_in_format_1_opens_whole(user):
    (user.folder / "old").write_bytes((ROOT / "tests/recordings/format-1.trace").read_bytes())
    exported = user.tool("export", "--format", "jsonl", "old")
    assert (len(exported.stdout.splitlines()), exported.stderr) == (996, "")
    assert user.read("old").longest_sleep_under("perl:main::visit", "perl:main::nap", "native:sleep")["duration"] > 9e8


@pytest.mark.parametrize("verb", ["run", "record", "truss", "show", "report", "export"])
def test_the_man_page_has_every_long_option(user, verb):
    page = (ROOT / "docs/stratrace.1").read_text().replace("\\-", "-")
    assert {option for option in re.findall(r"--[a-z-]+", user.tool(verb, "--help").stdout) if option not in page} == set()
