"""`stratrace truss`."""

import re
import signal

import pytest
from attaching import Service, Tracer, status
from harness import PERL, PYTHON, RUBY, read_line, wait_until


def truss(workspace, *arguments):
    result = workspace.tool("truss", "--output", "truss.txt", *arguments)
    assert result.returncode == 0, result.stderr
    return (workspace.folder / "truss.txt").read_text().splitlines()[1:]


def digest(lines):
    """Each call's name, absolute paths and result, less what depends on addresses and ids."""
    calls = []
    for name, arguments, result in (re.match(r"(\w+)\((.*)\) += (-1 \w+|\S+)", line).groups() for line in lines):
        paths = [] if name in ("read", "write", "getrandom") else re.findall(r'"(/[^"]*)"', arguments.partition("[")[0])
        unsteady = len(result) > 10 and result.startswith("0x") or name in ("set_tid_address", "getpid")
        result = str(int(result, 16)) if result.startswith("0x") else result
        if name != "brk":  # The heap grows when it must, which depends on where it was placed.
            calls.append((name, paths, "" if unsteady else result))
    return calls


@pytest.mark.parametrize("command", [["date", "-d", "@0"], ["ls", "-l", "/usr/share/perl"],
                                     ["/usr/bin/pod2man", "/usr/share/perl/5.36/strict.pm"], ["./static"]],
                         ids=lambda command: command[0])
def test_it_agrees_with_strace(root, command):
    root.compile("static.c", '#include <stdio.h>\nint main(void) { printf("%d", !fopen("/etc/passwd", "r")); }', "-static")
    root.run("strace", "-qq", "-o", "strace.txt", *command)
    theirs = digest((root.folder / "strace.txt").read_text().splitlines())
    ours = digest(truss(root, *command))
    # With one more library to keep track of, the loader may need one more block of memory.
    if len(ours) == len(theirs) + 1:
        extra = next(index for index, (a, b) in enumerate(zip(ours, theirs)) if a != b)
        assert ours.pop(extra)[0] == "mmap"
    assert ours == theirs


def test_buffers_and_structures_are_decoded(anyone):
    program = anyone.compile("varied.c", r"""
        #define _GNU_SOURCE
        #include <netinet/in.h>
        #include <netinet/tcp.h>
        #include <poll.h>
        #include <signal.h>
        #include <sys/epoll.h>
        #include <sys/resource.h>
        #include <sys/socket.h>
        #include <sys/stat.h>
        #include <sys/uio.h>
        #include <unistd.h>
        int main(void) {
          int ends[2];
          char text[64];
          socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
          write(3, "0123456789012345678901234567890123456789", 40);
          poll(&(struct pollfd){4, POLLIN}, 1, 5);
          epoll_ctl(epoll_create1(0), EPOLL_CTL_ADD, 4, &(struct epoll_event){EPOLLIN, {.u64 = 7}});
          epoll_wait(5, (void*)text, 4, 0);
          read(4, text, 3);
          readv(4, &(struct iovec){text, 2}, 1);
          sendmsg(4, &(struct msghdr){.msg_iov = &(struct iovec){"hi\n", 3}, .msg_iovlen = 1}, MSG_NOSIGNAL);
          setsockopt(socket(AF_INET, SOCK_STREAM, 0), IPPROTO_TCP, TCP_NODELAY, &(int){1}, 4);
          signal(SIGPIPE, SIG_IGN);
          setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
          stat("/dev/null", &(struct stat){0});
          readlink("/proc/self/root", text, 64);
          write(3, (char*)8, 1);
          execl("/bin/true", "true", "two words", NULL);
        }""", "-w")
    lines = [re.sub(r"0x\w{8,}", "ADDRESS", line) for line in truss(anyone, program)]
    start = lines.index("socketpair(AF_UNIX, SOCK_STREAM, 0, [3, 4]) = 0")
    assert lines[start + 1:start + 17] == [
        'write(3, "01234567890123456789012345678901"..., 40) = 40',
        "poll([{fd=4, events=POLLIN, revents=POLLIN}], 1, 5) = 1",
        "epoll_create1(0) = 5",
        "epoll_ctl(5, EPOLL_CTL_ADD, 4, {EPOLLIN, data=0x7}) = 0",
        "epoll_wait(5, [{EPOLLIN, data=0x7}], 4, 0) = 1",
        'read(4, "012", 3) = 3',
        'readv(4, ["34", ...], 1) = 2',
        'sendmsg(4, {"hi\\n", ...}, MSG_NOSIGNAL) = 3',
        "socket(AF_INET, SOCK_STREAM, 0) = 6",
        "setsockopt(6, IPPROTO_TCP, TCP_NODELAY, [1], 4) = 0",
        "rt_sigaction(SIGPIPE, {SIG_IGN, mask=[SIGPIPE], flags=SA_RESTORER|SA_RESTART}, {SIG_DFL, mask=[], flags=0}, 8) = 0",
        "prlimit64(0, RLIMIT_CORE, {soft=0, hard=0}, NULL) = 0",
        'newfstatat(AT_FDCWD, "/dev/null", {mode=S_IFCHR|0666, size=0}, 0) = 0',
        'readlink("/proc/self/root", "/", 64) = 1',
        "write(3, <unreadable>, 1) = -1 EFAULT",
        'execve("/bin/true", ["true", "two words"], ADDRESS) = 0',
    ]


SCRIPTS = {
    "perl": ([PERL], "sub inner {\n  my $x;\n  getpgrp;\n}\nsub outer { my @sorted = sort inner 1, 2 }\nouter();\n",
             ["main::inner", "Perl_runops_standard", "main::outer", "Perl_runops_standard", "perl_run"]),
    "python": ([PYTHON], "import os\ndef inner(_):\n    return os.getpgrp()\ndef outer(): sorted([1], key=inner)\nouter()\n",
               ["inner", "outer", "<module>", "__libc_start_main"]),
    "ruby": ([RUBY], "def inner\n  _ = 1\n  Process.getpgrp\nend\ndef outer = [1].sort_by { inner }\nouter\n",
             ["Object#inner", "rb_vm_exec", "Object#outer", "rb_vm_exec", "ruby_run_node"]),
}


@pytest.mark.parametrize("language", SCRIPTS)
def test_each_line_names_its_cause_and_stacks_interleave(anyone, language):
    interpreter, source, frames = SCRIPTS[language]
    line, *stack = truss(anyone, "-s", "-t", "getpgrp,getpgid", *interpreter, anyone.write("app", source))
    assert re.fullmatch(rf"getpg.*\) = \d+  \[{frames[0]} app:3\]", line)
    names = iter(re.match(r" +(?:\S+`|\w+ )([^+ ]+)", frame)[1] for frame in stack if frame)
    assert all(frame in names for frame in frames), "\n".join(stack)
    assert "libc.so.6`" in stack[0] and "agent.so" not in "".join(stack) and "could not" not in "".join(stack)


def test_a_static_programs_stack_is_unwound_without_frame_pointers(root):
    program = root.compile("bare.c", r"""
        #include <unistd.h>
        __attribute__((noipa)) int inner(void) { return getppid() + 1; }
        __attribute__((noipa)) int outer(void) { return inner() + 1; }
        int main(void) { return outer() == 0; }""", "-static", "-fomit-frame-pointer")
    stack = re.findall(r"bare`(\w+)", "\n".join(truss(root, "-st", "getppid", program)))
    assert stack[1:4] == ["inner", "outer", "main"] and stack[-1] == "_start"


def test_flags(root):
    program = [PERL, "-e", "fork or getppid, exit; wait; getppid; select undef, undef, undef, 0.1; stat '/missing'"]
    assert len(truss(root, "-t", "getppid", *program)) == 1
    assert len({line.split("/")[0] for line in truss(root, "-ft", "getppid", *program)}) == 2
    assert re.match(r" +\d+/\d+: getppid", truss(root, "-l", "-tgetppid", *program)[0])
    failed = truss(root, "--failed", *program)
    assert all(" = -1 E" in line for line in failed) and '"/missing"' in failed[-1]

    line, _, heading, count = truss(root, "-a", "-t", "pselect6", *program)
    relative, elapsed, on_cpu = map(int, line.split()[1:4])
    assert relative > 0 and elapsed >= 100_000 and on_cpu < elapsed - 90_000
    assert (heading.split(), count.split()) == (["CALL", "COUNT"], ["pselect6", "1"])


def test_a_running_process_is_traced_with_its_threads_and_left_running(root):
    service = root.start(PYTHON, "-uc", """if True:
        import os, sys, threading, time
        def tick():
            while True: os.getpgrp(); time.sleep(0.01)
        threading.Thread(target=tick, daemon=True).start()
        print("ready")
        print(sys.stdin.read())""")
    assert read_line(service.stdout) == "ready\n"
    tracer = root.start(root.stratrace, "truss", "-lst", "getpgrp", "-p", str(service.pid))
    while not (call := re.match(r" *(\d+)/(\d+): getpgrp\(\) = ", line := read_line(tracer.stderr))):
        assert line
    pid, tid = map(int, call.groups())
    assert pid == service.pid != tid and "[tick " in line
    tracer.send_signal(signal.SIGINT)
    stack = tracer.communicate(timeout=60)[1]
    assert "libc.so.6`getpgrp" in stack and "_PyEval_EvalFrameDefault" in stack and tracer.returncode == 0
    assert service.communicate("alive", timeout=60)[0] == "alive\n"


def test_a_process_that_a_debugger_holds_gets_the_kernels_view(root):
    service = Service.of(root, "perl")
    root.start("strace", "-o", "/dev/null", "-p", str(service.pid))
    wait_until(lambda: status(service.pid)["TracerPid"] != "0")
    tracer = Tracer(root, "-st", "write", "-p", service.pid, verb=["truss"])
    service.work()
    tracer.stop()
    assert 'write(1, "ready 2' in tracer.said and "Perl_pp_print" in tracer.said and "holds it with ptrace" in tracer.said
