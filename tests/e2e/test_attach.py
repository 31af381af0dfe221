"""Attaching does no harm, wherever the process is and whatever becomes of the tracer."""

import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from attaching import SERVICES, Service, Tracer, outline, status, traces_left
from harness import PERL, PYTHON, RUBY, read_line, wait_until

PRELUDE = """#define _GNU_SOURCE 1
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>
static int next_line(void) { char c; write(1, "ready\\n", 6); return read(0, &c, 1) == 1; }
"""


def c_service(workspace, source, *flags):
    return Service(workspace, workspace.compile("service.c", PRELUDE + source, "-w", *flags))


BUSY = """
static volatile int done;
static void on_timer(int number) { getppid(); }
static void* work(void* seed) {
  const double wanted = 1.0 / 3 + (long)seed;
  volatile double third = 1.0 / 3;
  for (double kept = third + (long)seed; !done;) {
    errno = 77;
    void* volatile block = malloc(1 + rand_r(&(unsigned){(long)seed}) % 5000);
    free(block);
    if (getuid() != geteuid() || errno != 77 || kept != wanted) abort();
    if ((long)seed == 1) dlclose(dlopen("libm.so.6", RTLD_NOW)), usleep(500);
    if ((long)seed > 3) usleep(100);
  }
  return 0;
}
int main(void) {
  pthread_t threads[8];
  signal(SIGALRM, on_timer);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, 0);
  for (long i = 0; i < 8; ++i) pthread_create(&threads[i], 0, work, (void*)i);
  while (next_line()) {}
  done = 1;
  for (int i = 0; i < 8; ++i) pthread_join(threads[i], 0);
  puts("sound");
}"""


def test_threads_that_run_through_the_patched_code_are_unharmed(anyone):
    service = c_service(anyone, BUSY)
    for cycle in range(4):
        tracer = Tracer(anyone, "-p", service.pid, "--native", "libc*:usleep", "--layers", "native")
        service.work()
        if cycle % 2:
            tracer.kill()
            wait_until(lambda: traces_left(service.pid) == [])
        else:
            tracer.detach()
    assert service.finish() == "sound\n"


def test_the_tracer_may_die_at_any_instant_of_an_attach(user):
    service = c_service(user, BUSY)
    chance = random.Random(1)
    for _ in range(int(os.environ.get("STRATRACE_TEST_KILLS", 12))):
        tracer = Tracer(user, "-p", service.pid, wait=False)
        # The first pause comes after some tens of milliseconds of planning.
        deadline = time.monotonic() + 0.5
        while status(service.pid)["TracerPid"] == "0" and time.monotonic() < deadline:
            pass
        time.sleep(chance.uniform(0, 0.008))
        tracer.kill()
        service.work()
    assert service.finish() == "sound\n"


def test_ctrl_z_in_the_middle_of_an_attach_stops_only_the_tracer(user):
    service = Service.of(user, "perl")
    for _ in range(4):
        tracer = user.start(user.stratrace, "record", "-o", "trace", "-p", str(service.pid), process_group=0)
        deadline = time.monotonic() + 0.5
        while status(service.pid)["TracerPid"] == "0" and time.monotonic() < deadline:
            pass
        tracer.send_signal(signal.SIGTSTP)
        wait_until(lambda: status(tracer.pid)["State"].startswith("T"))
        service.work()
        for number in signal.SIGCONT, signal.SIGINT:
            tracer.send_signal(number)
        assert tracer.wait(timeout=60) == 0


def test_blocked_calls_go_on_without_an_error(anyone):
    service = c_service(anyone, """
static int gate[2];
static void* wait_in(void* which) {
  struct epoll_event event = {EPOLLIN};
  const int set = epoll_create1(0);
  epoll_ctl(set, EPOLL_CTL_ADD, gate[0], &event);
  sigset_t wanted; sigemptyset(&wanted); sigaddset(&wanted, SIGUSR2);
  switch ((long)which) {
    case 0: return (void*)(long)epoll_wait(set, &event, 1, 60000);
    case 1: return (void*)(long)poll(&(struct pollfd){gate[0], POLLIN}, 1, 60000);
    default: return (void*)(long)(sigtimedwait(&wanted, 0, &(struct timespec){60}) == SIGUSR2);
  }
}
int main(void) {
  pthread_t threads[3];
  sigset_t held; sigemptyset(&held); sigaddset(&held, SIGUSR2); sigprocmask(SIG_BLOCK, &held, 0);
  pipe(gate);
  for (long i = 0; i < 3; ++i) pthread_create(&threads[i], 0, wait_in, (void*)i);
  while (next_line()) {}
  write(gate[1], "", 1); kill(getpid(), SIGUSR2);
  for (int i = 0; i < 3; ++i) { void* result; pthread_join(threads[i], &result); printf("%ld", (long)result); }
}""")
    service.wait_until_all_asleep()
    for _ in range(2):
        tracer = Tracer(anyone, "-p", service.pid)
        service.wait_until_all_asleep()
        calls = tracer.detach().counts("syscall")
        assert calls["epoll_wait"] == calls["rt_sigtimedwait"] == calls["poll"] + calls["restart_syscall"] == 1
    assert service.finish() == "111"


def test_a_process_that_holds_the_allocators_lock_is_waited_for(anyone):
    service = c_service(anyone, """
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
void* __libc_malloc(size_t);
__attribute__((noinline)) void* malloc(size_t size) {
  pthread_mutex_lock(&lock);
  if (size == 12345) next_line();
  void* block = __libc_malloc(size);
  pthread_mutex_unlock(&lock);
  return block;
}
int main(void) { void* volatile block = malloc(12345); while (next_line()) getppid(); }""")
    tracer = Tracer(anyone, "-p", service.pid, wait=False)
    assert "< malloc <" in tracer.wait_for("waiting until it is safe")
    service.work()
    tracer.wait_for("attached to")
    service.work()
    assert len(tracer.detach().calls("native:getppid")) == 1
    assert service.finish() == ""


@pytest.mark.parametrize("holder", ["constructor", "iteration"])
def test_a_process_that_holds_the_loaders_lock_is_unharmed(user, holder):
    library = PRELUDE + "__attribute__((constructor)) static void start(void) { next_line(); getppid(); }"
    user.compile("plugin.c", library, "-w", "-shared", "-fPIC")
    action = 'dlopen("./plugin", RTLD_NOW)' if holder == "constructor" else "dl_iterate_phdr(visit, 0)"
    service = c_service(user, "static int visit(struct dl_phdr_info*, size_t, void*) { return next_line(); }"
                        f"int main(void) {{ {action}; while (next_line()) getuid(); }}")
    tracer = Tracer(user, "-p", service.pid, wait=holder == "constructor")
    if holder == "iteration":
        assert "dl_iterate_phdr" in tracer.wait_for("waiting until it is safe")
    service.work()
    if holder == "iteration":
        tracer.wait_for("attached to")
    service.work()
    calls = tracer.detach().counts("native")
    assert (calls["getppid"], calls["getuid"]) == (holder == "constructor", 1)
    assert service.finish() == ""


def sandboxed(workspace, call):
    return c_service(workspace, f"""int main(void) {{
  struct sock_filter rules[] = {{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_{call}, 0, 1),
                                BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)}};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){{4, rules}}) != 0) return 1;
  while (next_line()) getppid();
}}""")


def test_a_seccomp_filter_that_could_kill_is_refused(anyone):
    service = sandboxed(anyone, "memfd_create")
    result = anyone.tool("record", "-o", "trace", "-p", str(service.pid))
    assert result.returncode == 1 and "seccomp filter" in result.stderr
    service.work()
    assert service.finish() == ""


def test_a_harmless_seccomp_filter_is_no_obstacle_to_root(root):
    service = sandboxed(root, "reboot")
    tracer = Tracer(root, "-p", service.pid)
    service.work()
    assert len(tracer.detach().calls("native:getppid")) == 1


def test_what_is_missing_is_said(root, user):
    service = Service.of(root, "perl")
    for workspace, pid, said in ((user, service.pid, "belongs to root"), (root, 2**22 + 1, "No such process")):
        result = workspace.tool("record", "-o", "kept", "-p", str(pid))
        assert result.returncode == 1 and said in result.stderr and not (workspace.folder / "kept").exists()
    debugger = root.start("strace", "-o", "/dev/null", "-p", str(service.pid))
    wait_until(lambda: status(service.pid)["TracerPid"] != "0")
    assert f"strace (process {debugger.pid})" in root.tool("run", "-p", str(service.pid)).stderr


def test_a_second_tracer_is_refused(anyone):
    service = Service.of(anyone, "perl")
    first = Tracer(anyone, "-p", service.pid)
    second = anyone.tool("run", "-p", str(service.pid))
    assert second.returncode == 1 and f"another Stratrace, process {first.process.pid}," in second.stderr
    service.work()
    assert len(first.detach().calls("perl:main::handle")) == 1


def test_a_duration_shorter_than_the_attach_still_shows_the_open_frames(anyone):
    service = Service.of(anyone, "ruby")
    assert anyone.tool("record", "-o", "trace", "--duration", "1us", "-p", str(service.pid)).returncode == 0
    assert "Object#serve?" in outline(anyone.read(), "ruby")


def test_duration_ends_it_and_a_stopped_process_stays_stopped(anyone):
    service = Service.of(anyone, "perl")
    service.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: status(service.pid)["State"].startswith("T"))
    assert "main::serve?" in outline(Tracer(anyone, "-p", service.pid).detach(), "perl")
    wait_until(lambda: status(service.pid)["State"].startswith("T"))
    service.process.send_signal(signal.SIGCONT)
    assert anyone.tool("record", "-o", "trace", "--duration", "100ms", "-p", str(service.pid)).returncode == 0
    service.work()
    assert traces_left(service.pid) == [] and service.finish() == "handled 1\n"


PREFORK = """$| = 1; sub job { } sub worker { kill 'USR2', getppid; while (1) { sleep 100; job(); kill 'USR2', getppid } }
$SIG{USR1} = sub { }; my $heard; $SIG{USR2} = sub { $heard = 1 };
sub await { select undef, undef, undef, 0.01 until $heard; $heard = 0 }
sub spawn { my $pid = fork || worker(); await(); push @workers, $pid }
sub poke { select undef, undef, undef, 0.01 until `cat /proc/$_/stat` =~ /\\) S/; kill 'USR1', $_; await() }
spawn() for 1, 2; print "ready\\n";
while (<STDIN>) { spawn(); poke() for @workers; print "ready\\n" } kill 'KILL', @workers"""


@pytest.mark.parametrize("option, workers", [((), 1), (("--children",), 3)])
def test_children_adds_the_workers_that_exist_to_those_forked_later(anyone, option, workers):
    service = Service(anyone, PERL, "-e", PREFORK)
    tracer = Tracer(anyone, *option, "-p", service.pid)
    service.work()
    jobs = tracer.detach().calls("perl:main::job")
    assert len({job.entry["pid"] for job in jobs}) == len(jobs) == workers
    assert all(job.parent.name == "main::worker" and traces_left(job.entry["pid"]) == [] for job in jobs)
    service.finish()


def test_several_processes_go_into_one_trace_until_all_have_exited(anyone):
    services = {language: Service.of(anyone, language) for language in SERVICES}
    tracer = Tracer(anyone, *(word for service in services.values() for word in ("-p", service.pid)))
    for service in services.values():
        service.work()
        service.finish()
    assert tracer.process.wait(60) == 0
    trace = anyone.read()
    for language, service in services.items():
        assert trace.only(f"{language}:{service.prefix}handle").entry["pid"] == service.pid


def test_a_program_that_the_service_starts_is_left_too(user):
    user.write("service.pl", SERVICES["perl"][3])
    service = Service(user, PERL, "-e", "$| = 1; print qq(ready\\n); sysread STDIN, $_, 1; exec $^X, 'service.pl'")
    for _ in range(2):
        tracer = Tracer(user, "-p", service.pid)
        service.work()
        service.work()
        assert tracer.detach().calls("perl:main::marker")[-1].is_under("perl:main::serve", "perl:main::handle")
        assert traces_left(service.pid) == []
    assert service.finish() == "handled 3\n"


@pytest.mark.parametrize("language", SERVICES)
def test_a_program_that_is_only_just_starting(user, language):
    command, name, prefix, text = SERVICES[language]
    for delay in 0, 0.01, 0.02, 0.03:
        process = user.start("sh", "-c", f'sleep {delay}; exec "$@"', "sh", command[0], user.write(name, text))
        tracer = Tracer(user, "-p", process.pid)
        assert process.communicate("\n", timeout=60)[0].endswith("handled 1\n") and tracer.process.wait(60) == 0
        assert user.read().only(f"{language}:{prefix}marker").is_under(f"{language}:{prefix}serve")


def test_an_exception_and_a_cancellation_pass_through_inferred_frames(user):
    service = Service(user, user.compile("service.cc", PRELUDE + """
static int compare(const void*, const void*) { throw next_line(); }
static void* nap(void*) { struct Guard { ~Guard() { puts("cleaned"); } } guard; return (void*)(long)sleep(100); }
int main() {
  pthread_t thread;
  pthread_create(&thread, 0, nap, 0);
  int numbers[] = {1, 2};
  auto* volatile sort = qsort;
  try { sort(numbers, 2, sizeof(int), compare); } catch (int) { puts("caught"); }
  pthread_cancel(thread), pthread_join(thread, 0);
}""", "-w"))
    service.wait_until_all_asleep()
    tracer = Tracer(user, "-p", service.pid)
    assert service.finish() == "caught\ncleaned\n" and tracer.process.wait(60) == 0
    ends = {frame.name: frame.end["end"] for frame in user.read().frames if frame.entry.get("inferred")}
    assert (ends["qsort_r"], ends["sleep"], ends["read"]) == ("unwound", "unwound", "returned")


def test_a_signal_handler_that_is_running_returns_to_patched_code(user):
    service = c_service(user, """
static void on_alarm(int number) { next_line(); }
static void* idle(void* unused) { for (;;) pause(); }
int main(void) {
  sigset_t alarms; sigemptyset(&alarms); sigaddset(&alarms, SIGALRM);
  sigprocmask(SIG_BLOCK, &alarms, 0); pthread_create(&(pthread_t){0}, 0, idle, 0);
  signal(SIGALRM, on_alarm); raise(SIGALRM); sigemptyset(&alarms);
  printf("%d", sigsuspend(&alarms) == -1 && errno == EINTR);
}""")
    tracer = Tracer(user, "-p", service.pid)
    assert service.finish() == "1" and tracer.process.wait(60) == 0
    assert next(frame for frame in user.read().frames if frame.name == "sigsuspend").end["value"] == -1


def test_root_attaches_to_a_service_that_has_changed_its_user(root):
    service = Service(root, PYTHON, "-c", "import os; os.setgid(65534); os.setuid(65534)" + SERVICES["python"][3])
    tracer = Tracer(root, "-p", service.pid)
    service.work()
    assert tracer.detach().calls("python:marker") and traces_left(service.pid) == []


def test_a_container_is_reached_from_the_host(root):
    # It has a read-only root, and neither /proc nor Stratrace's own files.
    hide = Path(root.stratrace).parents[1]
    script = f'mount -o remount,bind,ro / && mount -t tmpfs none /proc && mount -t tmpfs none {hide} && exec "$@"'
    wrapper = Service.of(root, "python", "unshare", "--pid", "--mount", "--net", "--kill-child", "sh", "-c", script, "sh")
    pid = int(subprocess.check_output(["pgrep", "-P", str(wrapper.pid)]))
    tracer = Tracer(root, "-p", pid)
    wrapper.work()
    marker = tracer.detach().only("python:marker")
    assert marker.entry["pid"] == marker.entry["tid"] == pid and marker.is_under("python:serve", "python:handle")
    assert traces_left(pid) == [] and wrapper.finish() == "handled 1\n"


@pytest.mark.parametrize("language", ["perl", "ruby"])
def test_files_that_have_been_replaced_are_no_obstacle(anyone, language):
    program = shutil.copy(os.path.realpath({"perl": PERL, "ruby": RUBY}[language]), anyone.folder)
    listed = subprocess.check_output(["ldd", program], text=True).split()
    copies = [program] + [shutil.copy(word, anyone.folder) for word in listed if "/libc.so" in word or "/libruby" in word]
    anyone.environment["LD_LIBRARY_PATH"] = str(anyone.folder)
    service = Service.of(anyone, language, interpreter=[program, *SERVICES[language][0][1:]])
    del anyone.environment["LD_LIBRARY_PATH"]
    for copy in copies:
        os.remove(copy)
        shutil.copy("/bin/true", copy)
    tracer = Tracer(anyone, "-p", service.pid)
    service.work()
    trace = tracer.detach()
    prefix = f"{language}:{service.prefix}"
    assert trace.only("native:read").is_under(prefix + "serve", prefix + "wait_for_job")
    assert service.finish() == "handled 1\n"


def test_a_static_program_gets_the_kernels_view(root):
    service = c_service(root, "int main(void) { while (next_line()) getppid(); }", "-static")
    tracer = Tracer(root, "-p", service.pid)
    service.work()
    assert len(tracer.detach().calls("syscall:getppid")) == 1 and "linked statically" in tracer.said


FLOOD = """import sys
def leaf(): pass
def branch(): leaf(); leaf()
def pause(): print("ready", flush=True); sys.stdin.readline()
def flood():
    for _ in range(100_000): branch()
def late(): exec("def new(): pause(); leaf()\\nnew()", globals())
def outer(): pause(); flood(); late(); leaf(); pause()
outer()"""


@pytest.mark.parametrize("launched", [False, True])
def test_a_full_ring_drops_events_counts_them_and_keeps_depth(user, launched):
    options = ("--layers", "script", *(f"--script={name}" for name in ("leaf", "branch", "flood", "late", "new", "outer")))
    if launched:
        service = Service(user, user.stratrace, "record", "-o", "trace", "--on-full", "drop", *options, PYTHON, "-c", FLOOD)
        tracer = service.process
    else:
        service = Service(user, PYTHON, "-c", FLOOD)
        tracer = Tracer(user, "-p", service.pid, *options).process
    tracer.send_signal(signal.SIGSTOP)
    service.send()
    assert read_line(service.process.stdout) == "ready\n"
    tracer.send_signal(signal.SIGCONT)
    wait_until(lambda: user.read().lost != 0)
    service.work()
    service.process.communicate(timeout=60)
    assert tracer.wait(60) == 0
    trace = user.read()
    assert 2 * len(trace.frames) + trace.lost == 2 * (300_000 + 6) and trace.lost > 0
    assert outline(trace, "python")[-4:] == ["  late?", "    new?", "      leaf", "  leaf"]


def test_on_full_wait_loses_nothing_after_an_attach(user):
    service = Service(user, PYTHON, "-c", FLOOD.replace("100_000", "30_000"))
    tracer = Tracer(user, "-p", service.pid, "--layers", "script", "--on-full", "wait")
    tracer.process.send_signal(signal.SIGSTOP)
    service.send()
    wait_until(lambda: "futex" in Path(f"/proc/{service.pid}/wchan").read_text())
    tracer.process.send_signal(signal.SIGCONT)
    service.wait_until_ready()
    trace = tracer.detach()
    assert (trace.lost, len(trace.calls("python:leaf"))) == (0, 60_000)
