"""D's providers and captures, on real programs."""

import os
import re
import subprocess

import pytest
from attaching import Service
from harness import LINK_FLAGS, PERL, PYTHON, RUBY, notes, read_line

PROGRAM = r"""
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))
#define PAD __asm__ volatile("nopl 0(%rax,%rax,1); nopl 0(%rax,%rax,1)")
struct job { int id; const char* name; struct job* next; };
static jmp_buf out;

KEPT long take(const char* text, struct job* job) { PAD; return -7; }
KEPT long many(long a, long b, long c, long d, long e, long f, long g, long h, const char* i, long j) { PAD; return j; }
KEPT int fill(char* buffer) { strcpy(buffer, "filled"); return 6; }
KEPT const char* name_of(void) { PAD; return "returned"; }
KEPT int descend(char* out, int depth) {
  char inner[16];
  if (depth != 0) descend(inner, depth - 1);
  return sprintf(out, "%d", depth), depth;
}
KEPT void leap(void) { longjmp(out, 1); }
KEPT void middle(void) { leap(); PAD; }
KEPT void rest(void) { usleep(200000); PAD; }
KEPT void spin(void) {
  struct timespec start, now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
  do {
    for (volatile int i = 0; i < 100000; ++i) {}
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  } while ((now.tv_sec - start.tv_sec) * 1000 + (now.tv_nsec - start.tv_nsec) / 1000000 < 40);
}
KEPT void* work(void* number) {
  for (int i = 0; i < 1000; ++i) many((long)number, 0, 0, 0, 0, 0, 0, 0, "", (long)number);
  return 0;
}
KEPT void on_alarm(int number) { take("handler", 0); }
__attribute__((constructor)) KEPT void prepare(void) { PAD; }

int main(int count, char** words) {
  char buffer[4096] = "empty";
  const char* mode = count > 1 ? words[1] : "";
  if (!strcmp(mode, "calls")) {
    struct job last = {2, "second"}, first = {1, "first", &last};
    char* edge = (char*)mmap(0, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + 4096;
    munmap(edge, 4096);
    take(strcpy(edge - 5, "edge"), &first);
    many(0, 1, 2, 3, 4, 5, 6, 7, "eight", 9);
    fill(buffer);
    name_of();
    take(edge, 0);
    if (!setjmp(out)) middle();
    fill(buffer);
  } else if (!strcmp(mode, "files")) {
    int file = open("data", O_RDWR | O_CREAT | O_TRUNC, 0600);
    write(file, "hello, world", 5);
    pread(file, buffer, sizeof buffer, 1);
    open("missing", O_RDONLY);
    name_of();
    nanosleep(&(struct timespec){0, 7}, 0);
  } else if (!strcmp(mode, "memset")) {
    void* (*volatile set)(void*, int, size_t) = memset;
    for (int i = 1; i <= 3000; ++i) set(buffer, i % 3 == 0 ? 77 : 78, i);
  } else if (!strcmp(mode, "deep")) {
    descend(buffer, 4999);
  } else if (!strcmp(mode, "time")) {
    rest(), spin();
  } else if (!strcmp(mode, "threads")) {
    pthread_t threads[3];
    for (long i = 0; i < 3; ++i) pthread_create(&threads[i], 0, work, (void*)(i + 1));
    for (int i = 0; i < 3; ++i) pthread_join(threads[i], 0);
  } else if (!strcmp(mode, "signals")) {
    signal(SIGALRM, on_alarm);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, 0);
    for (int i = 0; i < 5000; ++i) take("main", 0);
  } else if (!strcmp(mode, "children")) {
    if (!fork()) name_of(), execl("/nowhere", "nowhere", NULL), execl("/bin/true", "true", "now", NULL);
    wait(0);
    pid_t child = fork();
    if (!child) pause();
    kill(child, SIGKILL), wait(0), name_of();
  } else if (!strcmp(mode, "late")) {
    ((double (*)(double))dlsym(dlopen("libm.so.6", RTLD_NOW), "cbrt"))(8);
  } else if (!strcmp(mode, "drop")) {
    name_of(), setuid(12345), name_of();
  }
  return 0;
}
"""


@pytest.fixture(scope="module")
def program(stratrace):
    path = stratrace.parents[2] / "subject"
    subprocess.run(["gcc", "-O2", "-w", "-pthread", "-o", path, "-x", "c", "-", *LINK_FLAGS], input=PROGRAM, text=True,
                   check=True)
    return path


def output(workspace, script, command, *options):
    """What a script prints with -q, less the empty line that ends it. It must meet no fault."""
    result = workspace.tool("-q", *options, "-n", script, "-c", str(command))
    assert result.returncode == 0 and not re.search("error on|drop|never matched", result.stderr), result.stderr
    return result.stdout.removesuffix("\n")


def flow(text):
    return [line[4:].rstrip() for line in text.splitlines()[1:] if line]


NATIVE_COPIES = {
    "arguments": ('pid$target::many:entry { printf("%d%d%d%d%d%d%d%d %s %d", arg0, arg1, arg2, arg3, arg4, arg5, arg6, arg7,'
                  "copyinstr(arg8), arg9); }", "01234567 eight 9"),
    "values": ('pid$target:a.out:take:return { printf("%s:%s:%s %d ", probemod, probefunc, probename, arg1); }',
               "a.out:take:return -7 " * 2),
    "a string that ends with its page": ('pid$target::take:entry /arg1/ { printf("%s %s %s", copyinstr(arg0), '
                                         'copyinstr(arg0, 2),'
                                         "copyinstr(arg0 + 1)); }", "edge ed dge"),
    "pointers are followed": ("struct job { int id; uintptr_t name; uintptr_t next; };"
                              "pid$target::take:entry /arg1/ { this->job = (struct job *)copyin(arg1, sizeof (struct job));"
                              "this->next = (struct job *)copyin(this->job->next, sizeof (struct job)); }"
                              'pid$target::take:entry /arg1/ { printf("%d %s %d %s", this->job->id, '
                              'copyinstr(this->job->name),'
                              "this->next->id, copyinstr(this->next->name)); }", "1 first 2 second"),
    "a pointer saved at the entry": ("pid$target::fill:entry { self->buffer = arg0; trace(copyinstr(arg0)); }"
                                     'pid$target::fill:return /self->buffer/ { printf(">%s,%s ", copyinstr(self->buffer),'
                                     "stringof(copyin(self->buffer, arg1 - 2))); self->buffer = 0; }",
                                     "empty>filled,fill filled>filled,fill "),
    "a string that is returned": ("pid$target::name_of:return { trace(copyinstr(arg1)); }", "returned"),
    "copyinto": ("pid$target::take:entry /arg1/ { p = (int *)alloca(4); copyinto(arg1, 4, p); trace(*p); }", "1"),
}

SYSCALL_COPIES = {
    "a path and errno": ('syscall::open*:entry { self->path = arg1; } '
                         'syscall::open*:return /copyinstr(self->path) == "missing"/'
                         '{ printf("%d %d %d", arg0, arg1, errno); } pid$target::name_of:entry { printf(" %d", errno); }',
                         "-1 -1 2 2"),
    "what is written": ('syscall::write:entry { printf("%s %s", stringof(copyin(arg1, arg2)), copyinstr(arg1, 2)); }',
                        "hello he"),
    "what is read": ("syscall::pread:entry /arg3 == 1/ { self->buffer = arg1; } syscall::pread:return /self->buffer/"
                     "{ trace(stringof(copyin(self->buffer, arg0))); self->buffer = 0; }", "ello"),
    "what is read, and terminated": ("syscall::pread64:entry /arg3 == 1/ { self->buffer = arg1; } "
                                     "syscall::pread64:return /self->buffer/"
                                     "{ this->text = (char *)copyin(self->buffer, arg0 + 1); this->text[arg0] = '\\0';"
                                     "trace(stringof(this->text)); self->buffer = 0; }", "ello"),
    "a struct": ("syscall::clock_nanosleep:entry { trace(((timespec_t *)copyin(arg2, sizeof (timespec_t)))->tv_nsec); }",
                 "7"),
}


@pytest.mark.parametrize("name", NATIVE_COPIES)
def test_native_copy(user, program, name):
    script, expected = NATIVE_COPIES[name]
    assert output(user, script, f"{program} calls") == expected


@pytest.mark.parametrize("name", SYSCALL_COPIES)
def test_system_call_copy(anyone, program, name):
    script, expected = SYSCALL_COPIES[name]
    assert output(anyone, script, f"{program} files") == expected


def test_an_unreadable_address_is_a_fault(user, program):
    result = user.tool("-qn", 'pid$target::take:entry { printf("%s ", copyinstr(arg0)); } ERROR { trace(arg4); }', "-c",
                       f"{program} calls")
    assert result.stdout == "edge 1\n"
    assert re.fullmatch(r"stratrace: error on enabled probe ID 1 \(ID \d+: pid\d+:subject:take:entry\): "
                        r"invalid address \(0x\w+000\) "
                        r"in action #1 at DIF offset \d+\n", result.stderr)


def test_an_address_that_was_not_captured_is_a_fault_and_no_stale_value(user, program):
    result = user.tool("-qn", "pid$target::take:entry /self->last/ { trace(copyinstr(self->last)); } "
                       "pid$target::take:entry { self->last = arg0; }", "-c", f"{program} calls")
    assert result.stdout == "\n" and "address not captured" in result.stderr


@pytest.mark.parametrize("script, tag", [
    ("pid$target::take:entry { trace(copyinstr(arg0 + arg1)); }", "D_COPY_UNPLANNED"),
    ("pid$target::take:entry { self->p = arg0; } pid$target::fill:entry { trace(copyinstr(self->p)); }", "D_COPY_UNPLANNED"),
    ("syscall::read:entry { self->p = arg1; } syscall::write*:return { trace(copyinstr(self->p)); }", "D_COPY_UNPLANNED"),
    ("pid$target::take:entry { trace(*(int *)arg0); }", "D_COPY_NEEDED"),
    ("syscall::execve:entry { trace(copyinstr(*(uintptr_t *)copyin(arg1, 8))); }", "D_COPY_SYSCALL"),
    ("pid$target::take:return { trace(arg0); }", "D_ARG_UNCAPTURED"),
    ("fbt::vfs_read:entry { trace(arg0); }", "D_ARG_UNCAPTURED"),
    ("pid$target:a.out:nosuch:entry", "D_PDESC_ZERO"),
    ("pid$target:libc.so.1:nosuch:entry", "D_PDESC_ZERO"),
    ("pid$target::take:middle", "D_PDESC_ZERO"),
    ("perl$target:::nosuch", "D_PDESC_ZERO"),
    ("fbt:genunix:no_such_function:entry", "D_PDESC_ZERO"),
])
def test_what_cannot_be_captured_is_refused_before_the_program_runs(user, program, script, tag):
    result = user.tool("-n", script, "-c", f"{program} files")
    assert result.returncode == 1 and f"[{tag}] line 1: " in result.stderr
    assert not (user.folder / "data").exists()


def test_copies_stay_with_their_calls_under_signals(user, program):
    counts = output(user, 'pid$target::take:entry { @[copyinstr(arg0)] = count(); } END { printa("%s=%@d ", @); }',
                    f"{program} signals")
    assert "main=5000" in counts.split() and len(counts.split()) <= 2


def test_each_level_of_a_recursion_has_its_own_copy(user, program):
    script = ("pid$target::descend:entry { self->out[++self->depth] = arg0; } pid$target::descend:return"
              '{ @[strtoll(copyinstr(self->out[self->depth--])) == arg1] = count(); } END { printa("%d %@d", @); }')
    assert output(user, script, f"{program} deep") == "1 5000"


MEMSET = """
pid$target::memset:entry /arg1 == 77/ { self->start = timestamp; self->cpu = vtimestamp; self->size = arg2; }
pid$target::memset:return /self->start/ {
    @elapsed = sum(timestamp - self->start); @cpu = sum(vtimestamp - self->cpu); @size = sum(self->size); @count = count();
    self->start = 0;
}
END { printa("%@d %@d %@d %@d", @count, @size, @elapsed, @cpu); }
"""


def test_sums_over_memset_are_exact(anyone, program):
    count, size, elapsed, cpu = map(int, output(anyone, MEMSET, f"{program} memset").split())
    assert (count, size) == (1000, sum(range(3, 3001, 3))) and elapsed > 0 and cpu > 0


def test_vtimestamp_counts_only_time_on_the_cpu(anyone, program):
    script = ("pid$target::rest:entry, pid$target::spin:entry { self->t = timestamp; self->v = vtimestamp; }"
              'pid$target::rest:return, pid$target::spin:return { printf("%d %d ", timestamp - self->t, '
              'vtimestamp - self->v); }')
    slept, slept_cpu, _, spun_cpu = (int(word) / 1e6 for word in output(anyone, script, f"{program} time").split())
    assert slept >= 200 and slept_cpu <= slept - 150 and spun_cpu >= 38


def test_self_is_each_threads_own(user, program):
    script = ("pid$target::many:entry { self->n = arg0; } pid$target::many:return { @[self->n == arg1, "
              "tid != pid] = count(); }"
              'END { printa("%d %d %@d", @); }')
    assert output(user, script, f"{program} threads") == "1 1 3000"


def test_variables_of_the_thread(anyone, program):
    last = max(os.sched_getaffinity(0))
    script = ('pid$target::name_of:entry, syscall::clock_nanosleep:return { printf("%d %d %d %d %s %d;", cpu, uid, '
              'ppid == $pid,'
              'pid == $target && tid == pid, execname, probeprov == strjoin("pid", $$target)); }')
    uid = anyone.identity.get("user", os.getuid())
    assert output(anyone, script,
                  f"taskset -c {last} {program} files") == f"{last} {uid} 1 1 subject 1;{last} {uid} 1 1 subject 0;"


def test_uid_follows_setuid(root, program):
    assert output(root, 'pid$target::name_of:entry { printf("%d ", uid); }', f"{program} drop") == "0 12345 "


def test_target_providers_fire_only_in_the_target(user, program):
    script = 'pid$target::name_of:entry { printf("target:%d ", pid == $target); }'
    script += 'pid*::name_of:entry { printf("any:%d ", pid == $target); }'
    assert output(user, script, f"{program} children") == "any:0 target:1 any:1 "


def test_proc(anyone, program):
    script = r"""
        proc:::create { printf("create %d\n", args[0]->pr_ppid == pid); }
        proc:::start { printf("start %s %d\n", execname, progenyof($target)); }
        proc:::exec { self->path = args[0]; }
        proc:::exec-failure { printf("failure %s %d\n", self->path, args[0]); }
        proc:::exec-success { printf("success %s %s\n", self->path, curpsinfo->pr_psargs); }
        syscall::exece:return /arg0 == 0/ { printf("exece %s\n", execname); }
        proc:::signal-send { @[args[2]] = count(); }
        proc:::exit { printf("exit %s %d\n", execname, args[0] == CLD_EXITED); }
        END { printa("sent %d\n", @); }"""
    lines = output(anyone, script, f"{program} children").splitlines()
    assert lines[:6] == ["create 1", "start subject 1", "failure /nowhere 2", "success /bin/true true now", "exece true",
                         "exit true 1"]
    assert lines[-2:] == ["exit subject 1", "sent 9"]
    # Without root, a child that is killed before it has run is not seen.
    assert "exit subject 0" in lines or anyone.identity


def test_threads_come_and_go(anyone, program):
    script = 'proc:::lwp-* { @[probename] = count(); } END { printa("%s=%@d ", @); }'
    assert output(anyone, script, f"{program} threads") == "lwp-create=3 lwp-start=3 lwp-exit=4 "


def test_sched(root, program):
    script = ("pid$target::rest:entry { self->in = 1; } sched:::off-cpu /self->in/ { self->off = timestamp; }"
              'sched:::on-cpu /self->off/ { @ = sum(timestamp - self->off); self->off = 0; } END { printa("%@d", @); }')
    assert int(output(root, script, f"{program} time")) > 150e6


def test_a_module_that_comes_later_is_waited_for(user, program):
    result = user.tool("-qn", 'pid$target:libm.so.2:cbrt:entry { trace(probemod); } pid$target:libnever::entry {}', "-c",
                       f"{program} late")
    assert (result.returncode, result.stdout) == (0, "libm.so.6\n")
    assert notes(result) == ["stratrace: the pid probes of 'libnever:*' never matched: no such module was loaded; "
                             "check the name against ldd"]


def test_a_function_answers_to_each_of_its_names(user, program):
    script = 'pid$target:libc:open:entry, pid$target:libc.so.1:open64:entry /arg1 == 0/ { printf("%s ", probefunc); }'
    assert output(user, script, f"{program} files") == "open open64 "


def test_flow_ends_frames_that_are_jumped_over(user, program):
    result = user.tool("-Fn", "pid$target::main:, pid$target::middle:, pid$target::leap:, pid$target:a.out:fill: {}"
                       "pid$target::leap:entry {}", "-c", f"{program} calls")
    assert flow(result.stdout) == [" -> main", "   -> fill", "   <- fill", "   -> middle", "     -> leap",
                                   "      | leap:entry",
                                   "   -> fill", "   <- fill", " <- main"]


def test_everything_from_the_loader_to_main_and_the_list_of_it(user, program):
    script = "pid$target:::entry {} pid$target:::return {}"
    traced = flow(user.tool("-x", "evaltime=exec", "-Fn", script, "-c", str(program)).stdout)
    entered = [line.split()[1] for line in traced if "->" in line]
    assert [name for name in entered if name in ("_start", "prepare", "main")] == ["_start", "prepare", "main"]
    listing = [line.split() for line in user.tool("-x", "evaltime=exec", "-ln", script, "-c",
                                                  str(program)).stdout.splitlines()]
    assert listing[0] == ["ID", "PROVIDER", "MODULE", "FUNCTION", "NAME"] and re.fullmatch(r"pid\d+", listing[1][1])
    assert set(entered) - {row[3] for row in listing if row[4] == "entry"} == set()
    assert set(entered[:entered.index("_start")]) & {row[3] for row in listing if row[2].startswith("ld-linux")}


@pytest.mark.parametrize("time, expected", [(None, "early _start prepare main"), ("exec", "early _start prepare main"),
                                            ("preinit", "early _start prepare main"), ("postinit", "_start prepare main"),
                                            ("main", "main")])
def test_evaltime(user, program, time, expected):
    user.compile("libearly.c", 'int n; __attribute__((constructor)) void early(void) { n = 1; }', "-shared", "-fPIC")
    script = ",".join(f"pid$target::{name}:entry" for name in ("early", "_start", "prepare",
                                                               "main")) + '{ printf("%s ", probefunc); }'
    user.environment["LD_PRELOAD"] = "./libearly"
    assert output(user, script, program, *(["-x", f"evaltime={time}"] if time else [])).strip() == expected


def test_evaltime_main_needs_no_symbol(user):
    stripped = user.compile("stripped.c", "#include <unistd.h>\n__attribute__((constructor)) void early(void) { getppid(); }"
                            "int main(void) { return getpgrp() < 0; }", "-s")
    assert output(user, "syscall::getp*:entry { trace(probefunc); }", stripped, "-xevaltime=main") == "getpgrp"


def test_evaltime_says_whether_the_loaders_system_calls_are_seen(root, program):
    script = 'syscall::openat:entry /copyinstr(arg1) == "/etc/ld.so.cache"/ { trace("seen"); }'
    assert (output(root, script, program), output(root, script, program, "-xevaltime=preinit")) == ("seen", "")


def arguments(description, formats):
    values = ", ".join(f"copyinstr(arg{n})" if letter == "s" else f"arg{n}" for n, letter in enumerate(formats))
    return f'{description} {{ printf("%s {" ".join("%" + letter for letter in formats)}\\n", probename, {values}); }}'


@pytest.mark.parametrize("provider, probe, formats, expected", [
    ("perl", "sub", "ssds", "inner t.pl 2 Some::Package"),
    ("perl_dtrace", "function", "ssd", "inner t.pl 2"),
    ("perl_dtrace_execute", "function", "ssd", "inner t.pl 2"),
])
def test_perl(user, provider, probe, formats, expected):
    user.write("t.pl", "package Some::Package;\nsub inner { die }\neval { inner() }")
    assert output(user, arguments(f"{provider}$target:::{probe}-entry, {provider}$target:::{probe}-return", formats),
                  f"{PERL} t.pl").splitlines() == [f"{probe}-entry {expected}", f"{probe}-return {expected}"]


def test_python(user):
    user.write("t.py", "class Thing:\n    def method(self): pass\nThing().method()\n")
    script = arguments('python*:::function-* /copyinstr(arg1) == "method"/', "ssd")
    assert output(user, script, f"{PYTHON} -S t.py").replace(f"{user.folder}/", "").splitlines() == [
        "function-entry t.py method 2", "function-return t.py method 2"]


def test_ruby(user):
    user.write("t.rb", "class Thing\n  def self.make\n    5.digits\n  end\nend\nThing.make\n")
    wanted = '/copyinstr(arg1) == "make" || copyinstr(arg1) == "digits"/'
    script = arguments(f"ruby$target:::method-* {wanted}", "sssd") + arguments(
        f"ruby$target:::cmethod-*, ruby$target:::function-entry {wanted}", "sssd")
    assert output(user, script, f"{RUBY} --disable-gems t.rb").splitlines() == [
        "method-entry Thing make t.rb 2", "function-entry Thing make t.rb 2", "cmethod-entry Integer digits t.rb 3",
        "function-entry Integer digits t.rb 3", "cmethod-return Integer digits t.rb 3", "method-return Thing make t.rb 4"]


def test_self_follows_the_fiber(user):
    user.write("t.rb", "def one = Fiber.yield\ndef two = Fiber.yield\n"
               "fibers = [Fiber.new { one }, Fiber.new { two }]\n2.times { fibers.each(&:resume) }\n")
    script = ('ruby$target:::method-entry /arg3 <= 2 && copyinstr(arg2) == "t.rb"/ { self->name = arg1; }'
              'ruby$target:::method-return /self->name/ { printf("%s=%s ", copyinstr(self->name), copyinstr(arg1)); }')
    assert output(user, script, f"{RUBY} --disable-gems t.rb") == "one=one two=two "


def test_flow_nests_every_provider(anyone):
    user_code = anyone.write("t.pl", "sub inner { getppid } sub outer { inner() } outer()")
    result = anyone.tool("-Fn", "perl$target:::, pid$target:libc:getppid:, syscall::getppid: "
                         "/self->on || probemod == \"perl\"/"
                         "{ self->on = 1; trace(\"\"); }", "-c", f"{PERL} {user_code}")
    assert result.stdout.startswith("CPU FUNCTION ")
    assert flow(result.stdout) == [" -> main::outer", "   -> main::inner", "     -> getppid", "       => getppid",
                                   "       <= getppid",
                                   "     <- getppid", "   <- main::inner", " <- main::outer"]


def test_where_kernel_functions_are_refused_the_other_clauses_run(user, program):
    result = user.tool("-qn", 'fbt:genunix:vfs_write:entry, fbt:kernel:vfs_read:return {} '
                       'syscall::write:entry { trace("ran"); exit(0); }',
                       "-c", f"{program} files")
    assert (result.returncode, result.stdout) == (0, "ran\n")
    assert len([line for line in notes(result) if "the kernel layer" in line or "kernel functions" in line]) == 1


@pytest.mark.parametrize("literal", [False, True])
def test_attaching(root, literal):
    service = Service.of(root, "perl")
    pid = service.pid if literal else "$target"
    script = (r'BEGIN { printf("tracing\n"); }' f"perl{pid}:::sub-entry {{ @[copyinstr(arg0)] = count(); }}"
              f"pid{pid}:libc:write:entry {{ @[copyinstr(arg1, 7)] = count(); }}" 'END { printa("%s=%@d,", @); }')
    tracer = root.start(root.stratrace, "-qn", script, *([] if literal else ["-p", str(service.pid)]))
    assert read_line(tracer.stdout) == "tracing\n"
    service.work()
    service.work()
    assert service.finish() == "handled 2\n"
    assert tracer.communicate(timeout=60) == ("handled=1,ready 2=1,ready 3=1,handle=2,marker=2,wait_for_job=2,\n", "")
    assert tracer.returncode == 0
