"""What `show` does for a long trace: folding repeats, paging, progress, and output that can be diffed."""

import fcntl
import os
import pty
import re
import termios
import threading
from contextlib import suppress

from harness import PERL

LOOPS = r"""
sub leaf { 1 }
sub inner { leaf() for 1 .. $_[0]; return }
sub look { -e $_[0] }
sub work { inner(50) for 1 .. 3000; inner(51); look("/no/such/$_") for 1 .. 5; look("/no/such") for 1 .. 5; return }
work();
"""


def calls_in(text):
    return [re.sub(r"  \d.*|  \S+:\d+$", "", line[26:]) for line in text.splitlines()[1:]]


def test_like_siblings_are_folded_and_unlike_ones_are_not(user):
    _, trace = user.record(PERL, "-e", LOOPS, options=["--layers", "script,syscall"])
    text = user.tool("show", "--under", "work", "trace").stdout
    leaves = ["    -> main::leaf", "    <- main::leaf"]
    assert calls_in(text)[:12] == [
        "-> main::work",
        "  -> main::inner", *leaves, "    | 49 more like it: main::leaf", "  <- main::inner",
        "  | 2,999 more like it: main::inner",
        "  -> main::inner", *leaves, "    | 50 more like it: main::leaf", "  <- main::inner"]
    assert re.findall(r'"/no/such(/\d|)"', text) == ["/1", "/2", "/3", "/4", "/5", ""]
    assert "| 4 more like it: main::look" in text

    unfolded = user.tool("show", "--no-fold", "--under", "work", "trace").stdout
    assert unfolded.count("-> main::leaf") == len(trace.calls("perl:main::leaf")) == 3000 * 50 + 51


def test_folding_accounts_for_every_call_of_a_real_program(anyone):
    anyone.tool("record", "-o", "trace", "/usr/bin/pod2man", "/usr/share/perl/5.36/Carp.pm")
    folded, unfolded = (anyone.tool("show", "--diffable", *option, "trace").stdout.splitlines()
                        for option in ([], ["--no-fold"]))
    assert len(folded) < len(unfolded)

    def shape(line):
        return re.sub(r"(=>|<=) (\w+).*", r"\1 \2", line)

    lines = []
    for line in folded:
        if repeat := re.fullmatch(r"( *)\| ([\d,]+) more like it: .*", line):
            start = next(i for i in reversed(range(len(lines))) if lines[i][len(repeat[1]):][:2] in ("->", "=>"))
            lines += lines[start:] * int(repeat[2].replace(",", ""))
        else:
            lines.append(shape(line))
    assert lines == list(map(shape, unfolded))


def test_two_runs_differ_only_where_the_program_did(anyone):
    program = "sub check { open my $file, '<', 'settings'; getppid; time; select undef, undef, undef, 0.01 } check()"

    def shown():
        anyone.record(PERL, "-e", program)
        return anyone.tool("show", "--diffable", "--under", "check", "--hide", "*brk", "trace").stdout

    first = shown()
    assert first == shown() and "0x" not in first
    assert '=> openat(AT_FDCWD, "settings", O_RDONLY|O_CLOEXEC)' in first and "<= openat = -1 ENOENT" in first
    anyone.write("settings", "")
    assert "<= openat = 3" in shown()


def on_a_terminal(workspace, *arguments, meanwhile=None):
    """What a command writes to a terminal that controls it."""
    screen, terminal = pty.openpty()
    process = workspace.start(workspace.stratrace, *arguments, stdout=terminal, stderr=terminal, start_new_session=True,
                              preexec_fn=lambda: fcntl.ioctl(1, termios.TIOCSCTTY, 0))
    os.close(terminal)
    watchdog = threading.Timer(60, process.kill)
    watchdog.start()
    shown = b""
    with suppress(OSError):
        while chunk := os.read(screen, 1 << 16):
            shown += chunk
            if meanwhile:
                meanwhile(screen, shown)
    watchdog.cancel()
    assert process.wait() == 0, shown
    os.close(screen)
    return shown.decode()


def test_a_terminal_gets_a_pager(user):
    user.record(PERL, "-e", LOOPS)
    user.environment.update(TERM="xterm")
    paged = on_a_terminal(user, "show", "--no-fold", "trace",
                          meanwhile=lambda keys, shown: b"CALL" in shown and os.write(keys, b"q"))
    assert "CALL" in paged and paged.count("\n") < 100

    user.environment.update(PAGER="sed 's/^/paged: /'")
    assert re.search(r"paged: .*\x1b\[32mperl .*main::work", on_a_terminal(user, "show", "--under", "work", "trace"))
    assert "paged" not in on_a_terminal(user, "show", "--no-pager", "--under", "work", "trace")


def test_long_work_shows_progress(user):
    user.record(PERL, "-e", LOOPS)
    # Nobody reads the output for a while, which makes the work long on any machine.
    os.mkfifo(user.folder / "slow", 0o666)
    os.chmod(user.folder / "slow", 0o666)
    reader = user.start("sh", "-c", "exec <slow; sleep 1; cat >/dev/null")
    shown = on_a_terminal(user, "export", "--format", "jsonl", "-o", "slow", "trace")
    assert re.search(r"stratrace: reading trace: \d+%\r\x1b\[K", shown) and reader.wait() == 0
