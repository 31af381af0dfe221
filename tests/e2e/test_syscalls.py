"""The system call layer, from both sources."""

import re
from collections import Counter
from pathlib import Path

from harness import PERL, ROOT, notes


def test_arguments_and_results_are_decoded(anyone):
    trace = anyone.record_unchanged(PERL, "-MSocket", "-MFcntl", "-e", r"""
        sysopen my $file, "new\nfile", O_WRONLY | O_CREAT | O_TRUNC, 0640 or die;
        rename "new\nfile", "\xff" . "x" x 3000;
        socket my $socket, AF_INET, SOCK_STREAM, 0;
        bind $socket, pack_sockaddr_in(0, INADDR_LOOPBACK) or die;
        getsockname $socket;
        socket my $local, AF_UNIX, SOCK_STREAM, 0;
        connect $local, pack_sockaddr_un("no.socket");
        select undef, undef, undef, 0.025;
        pipe my $from, my $to;
        kill 0, $$;
        exit 9 if !fork;
        wait;""")
    assert trace.calls("syscall:openat")[-1].entry["args"] == [
        "AT_FDCWD", "new\nfile", "O_WRONLY|O_CREAT|O_TRUNC|O_CLOEXEC", "0640"]
    rename = trace.only("syscall:rename")
    assert rename.entry["args"] == ["new\nfile", "\\xff" + "x" * 3000]
    assert (rename.end["value"], rename.end["errno"]) == (-1, "ENAMETOOLONG")
    assert trace.calls("syscall:socket")[0].entry["args"][:2] == ["AF_INET", "SOCK_STREAM|SOCK_CLOEXEC"]
    assert trace.only("syscall:bind").entry["args"][1] == "{127.0.0.1:0}"
    assert re.fullmatch(r"\{127\.0\.0\.1:[1-9]\d*\}", trace.only("syscall:getsockname").end["outputs"][0])
    assert trace.only("syscall:connect").entry["args"][1] == '{"no.socket"}'
    sleep = trace.only("syscall:pselect6")
    assert sleep.entry["args"][4] == "{0.025 s}" and sleep.end["duration"] >= 25_000_000
    assert re.fullmatch(r"\[\d+, \d+\]", trace.only("syscall:pipe2").end["outputs"][0])
    assert trace.only("syscall:wait4").end["outputs"] == ["{exited with 9}"]


def test_paths_of_every_length_are_whole(anyone):
    trace = anyone.record_unchanged(PERL, "-e", "rename 'a' x $_, 'b' x 40 for 1 .. 1100")
    assert [call.entry["args"] for call in trace.calls("syscall:rename")] == [["a" * n, "b" * 40] for n in range(1, 1101)]


def test_a_path_is_read_from_an_untouched_page_and_a_bad_one_is_called_unreadable(anyone):
    program = anyone.compile("paths.c", r"""
        #include <unistd.h>
        static const struct { char before[1 << 20], path[16], after[1 << 20]; } far = {"", "/far/away", ""};
        int main(void) { return access(far.path, F_OK) + access((char*)8, F_OK) + 2; }""", "-w")
    calls = anyone.record_unchanged(program).calls("syscall:access")[-2:]
    assert [call.entry["args"][0] for call in calls] == ["/far/away", "<unreadable>"]


def test_calls_made_by_the_vdso_and_by_other_modules_are_seen(anyone):
    program = anyone.compile("direct.c", r"""
        #include <time.h>
        int main(void) {
          long group;
          __asm__ volatile("syscall" : "=a"(group) : "a"(111) : "rcx", "r11", "memory");
          return clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &(struct timespec){0});
        }""")
    trace = anyone.record_unchanged(program)
    assert trace.only("syscall:getpgrp").end["value"] > 0
    assert trace.only("syscall:clock_gettime").entry["args"][0] == "CLOCK_PROCESS_CPUTIME_ID"


def test_the_kernel_source_counts_what_strace_counts(root):
    # A heap that grows in small steps takes a different number of them in each run.
    command = ["env", f"MALLOC_TOP_PAD_={32 << 20}", PERL, "-MPOSIX", "-e",
               "opendir D, '/usr'; @x = readdir D; print strftime('%Y', gmtime 0); system 'true'"]
    root.run("strace", "-f", "-o", "strace.txt", *command)
    theirs = Counter(re.findall(r"(?m)^\d+ +(\w+)\(", (root.folder / "strace.txt").read_text()))
    ours = root.record_unchanged(*command).counts("syscall")
    # With the agent in a process, the loader's own memory may grow one step sooner.
    assert 0 <= ours.pop("mmap") - theirs.pop("mmap") <= theirs["execve"]
    assert ours == theirs


def test_pids_are_the_tracers_when_the_program_makes_a_pid_namespace(root):
    for source in ("kernel", "inline"):
        code = "sub inside { getppid } inside(); if (!fork) { inside(); exit } wait; print $$"
        trace = root.record_unchanged("unshare", "--pid", "--fork", PERL, "-e", code,
                                      options=["--syscalls", source, "--layers", "script,syscall"])
        pids = {call.entry["pid"] for call in trace.calls("syscall:getppid") if call.is_under("perl:main::inside")}
        assert trace.run.stdout == "1" and len(pids) == 2 and min(pids) > 2


def test_the_tracer_works_inside_a_pid_namespace(root):
    result = root.run("unshare", "--pid", "--fork", "--mount-proc", root.stratrace, "record", "-o", "trace", PERL, "-e",
                      "sub inside { getppid } if (!fork) { inside(); print $$; exit } wait")
    call = root.read().only("syscall:getppid")
    assert notes(result) == []
    assert call.entry["pid"] == int(result.stdout) and call.is_under("perl:main::inside")


def test_only_the_programs_own_tree_is_seen(root):
    bystander = root.start(PERL, "-e", "getpgrp until select my $ready = chr 1, undef, undef, 0.001")
    trace = root.record_unchanged(PERL, "-e", "select undef, undef, undef, 0.2")
    assert bystander.poll() is None
    assert len({frame.entry["pid"] for frame in trace.frames}) == 1 and not trace.calls("syscall:getpgrp")


def test_threads_and_children_get_rings_after_setuid_and_chroot(root):
    trace = root.record_unchanged(PERL, "-MPOSIX", "-Mthreads", "-e", """
        sub work { getppid } chroot '.' or die; POSIX::setuid(65534); POSIX::close($_) for 3 .. 99;
        threads->create(\\&work)->join; if (!fork) { work(); POSIX::_exit(0) } wait""")
    assert [call.is_under("perl:main::work") for call in trace.calls("syscall:getppid")] == [True, True]


def test_missing_privileges_are_named_and_the_other_layers_go_on(user):
    result, trace = user.record(PERL, "-e", "sub f { getppid } f()", options=["--syscalls", "kernel"])
    assert notes(result) == ["stratrace: not traced: system calls and the kernel layer, because BPF is not permitted; "
                             "run as root, or with CAP_BPF and CAP_PERFMON"]
    assert trace.only("native:getppid").is_under("perl:main::f") and not trace.in_layer("syscall")


def test_what_a_program_without_an_agent_outruns_is_counted(root):
    program = root.compile("flood.c", r"""
        #include <signal.h>
        #include <unistd.h>
        int main(void) {
          const pid_t tracer = getppid();
          kill(tracer, SIGSTOP);
          for (int i = 0; i < 200000; ++i) getpgrp();
          kill(tracer, SIGCONT);
          sleep(1);
        }""", "-static")
    result, trace = root.record(program, options=["--layers", "syscall"])
    assert 0 < len(trace.calls("syscall:getpgrp")) < 200_000
    # Besides the calls in the loop, the second kill and the sleep may have been lost.
    assert 400_000 <= 2 * len(trace.calls("syscall:getpgrp")) + trace.lost <= 400_004
    assert f"{trace.lost} events lost" in result.stderr


def test_every_system_call_in_the_kernels_headers_has_its_name():
    header = Path("/usr/include/x86_64-linux-gnu/asm/unistd_64.h").read_text()
    table = re.findall(r'\{(\d+), "(\w+)"', (ROOT / "core/x86_64/abi/syscall_table.inc").read_text())
    assert {(number, name) for name, number in re.findall(r"__NR_(\w+) (\d+)", header)} <= set(table)
