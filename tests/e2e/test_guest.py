"""Kernel functions, in a QEMU guest on each of Debian's kernels. This also proves the BPF programs on them."""

import shlex
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import PERL, ROOT, SLEEPERS, Workspace

SCRIPT = r"""
tracing=/sys/kernel/tracing
settings() (
  cd $tracing
  grep . current_tracer set_ftrace_pid max_graph_depth trace_clock options/function-fork
  ls instances
)

# So far tracefs is not mounted.
stratrace record -o sleepers --kernel-depth 5 sh -c {sleepers}
mount -t tracefs none $tracing
settings >before

stratrace record -o moving --kernel-depth 3 {perl} -e '
    sub hop { my $mask = pack "Q", 1 << shift; syscall 203, 0, 8, $mask } fork; hop($_ % 2) for 1 .. 20; wait'
settings >after-exit

mkfifo ready
stratrace record -o killed --kernel-depth 1 {perl} -e 'open my $ready, ">", "ready"; close $ready; sleep 2' &
cat ready
kill -9 $!
wait
settings >after-kill
stratrace record -o next true
settings >after-next
rm ready

echo ksys_sync >$tracing/set_ftrace_filter
echo function >$tracing/current_tracer
stratrace record -o busy --kernel-depth 1 true 2>busy-notes
cat $tracing/current_tracer >after-busy
echo nop >$tracing/current_tracer
echo >$tracing/set_ftrace_filter

stratrace truss -s -t getppid {perl} -e 'sub asks { getppid } asks()' 2>truss

echo 'sub spin { 1 until (times)[0] > 1 } spin()' >spin.pl
stratrace -qn 'profile-97 { @[ustack()] = count(); }' -c '{perl} spin.pl' >samples

cat >layers.d <<'END'
BEGIN { printf("ready\n"); }
perl_dtrace_execute$target:::function-entry { printf("perl %s\n", copyinstr(arg0)); }
pid$target:libc.so.1::entry { printf("libc %s\n", probefunc); }
fbt:genunix::entry /pid == $target/ { printf("kernel %s\n", probefunc); }
END
echo 'sub asks { getppid } if (@ARGV) { close STDOUT; <STDIN> } asks()' >asks.pl
"""

# Every kernel function is slow to emulate, so each guest runs the D script in one way.
D_RUNS = {
    "6.12": f"stratrace -qs layers.d -c '{PERL} asks.pl' >layers",
    "6.1": f"""
mkfifo go started printed
{PERL} asks.pl wait <go >started &
exec 3>go
cat started
stratrace -qs layers.d -p $! >printed 3>&- &
{{ read -r _ && echo >&3 && cat; }} <printed >layers
wait
rm go started printed
"""}


@pytest.fixture(scope="module", params=["6.1", "6.12"])
def guest(request, stratrace):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # They share a recording, since turning ftrace on and off takes longer than anything else.
        sleepers = shlex.quote("; ".join(shlex.join(command) for command, _ in SLEEPERS.values()))
        script = SCRIPT.replace("{sleepers}", sleepers).replace("{perl}", PERL) + D_RUNS[request.param]
        (folder / "script").write_text(f"PATH={stratrace.parent}:$PATH\n{script}")
        console = subprocess.run([ROOT / "scripts/guest", request.param, folder], capture_output=True, text=True,
                                 errors="replace", timeout=900)
        if console.returncode == 77:
            pytest.skip(console.stderr.strip())
        assert (folder / "log").exists(), console.stdout + console.stderr
        workspace = Workspace(stratrace, folder, unprivileged=False)
        workspace.text = lambda file: (folder / file).read_text()
        workspace.sleepers = workspace.read("sleepers")
        workspace.has_instances = request.param != "6.1"
        yield workspace
        workspace.close()


def test_nothing_was_lost_or_refused(guest):
    assert [line for line in guest.text("log").splitlines() if line != "Killed"] == []


@pytest.mark.parametrize("language", SLEEPERS)
def test_all_four_layers_nest(guest, language):
    wait = guest.sleepers.longest_sleep_under(*SLEEPERS[language][1])
    stack = wait["frame"].stack()
    layers = [frame.entry["layer"] for frame in stack]
    assert list(dict.fromkeys(layers)) == [language, "native", "syscall", "kernel"]
    assert {frame.end["end"] for frame in stack} == {"returned"}
    assert language == "ruby" or "do_nanosleep" in [frame.name for frame in stack]


def test_kernel_functions_lie_under_their_system_calls_within_the_depth(guest):
    for frame in guest.sleepers.in_layer("kernel"):
        below = [outer for outer in frame.stack() if outer.entry["layer"] == "kernel"]
        assert len(below) <= 5 and "irq_exit" not in frame.name and "apic" not in frame.name
        assert below[0].name.endswith("_sys_" + below[0].parent.name.replace("uname", "newuname"))
        assert ("duration" in frame.end) == (frame.end["end"] == "returned")


def test_order_holds_as_threads_change_processor(guest):
    calls = guest.read("moving").calls("kernel:__x64_sys_sched_setaffinity")
    assert len(calls) == 40 and len({call.entry["pid"] for call in calls}) == 2
    assert all(call.is_under("perl:main::hop", "syscall:sched_setaffinity") for call in calls)
    assert {call.end["end"] for call in calls} == {"returned"}


def test_ftrace_is_restored_even_after_the_tracer_is_killed(guest):
    assert guest.text("before") == guest.text("after-exit") == guest.text("after-next") != guest.text("after-kill")
    assert ("stratrace-" in guest.text("after-kill")) == guest.has_instances


def test_someone_elses_tracing_is_left_alone(guest):
    assert guest.text("after-busy") == "function\n"
    assert bool(guest.read("busy").in_layer("kernel")) == guest.has_instances
    assert guest.has_instances or "something else is using ftrace" in guest.text("busy-notes")


def test_samples_have_stacks(guest):
    assert "perl main::spin" in guest.text("samples") and "`_start" in guest.text("samples")


def test_truss_takes_stacks(guest):
    assert "perl main::asks" in guest.text("truss") and "`_start" in guest.text("truss")


def test_a_d_script_prints_every_layer_in_order(guest):
    lines = guest.text("layers").splitlines()
    rest = iter(lines[lines.index("perl asks"):])
    assert all(line in rest for line in ("libc getppid", "kernel __task_pid_nr_ns", "libc exit"))
    assert lines[lines.index("libc getppid") + 1].startswith("kernel ")
