"""D's profile-N and plockstat providers, and its stacks and symbols."""

import re
from collections import Counter

import pytest
from harness import PERL, PYTHON, RUBY, SLEEPERS, read_line

UNFINISHED = "(the native stack could not be followed further)"


def run_d(workspace, script, *command, options=()):
    result = workspace.tool("-q", *options, "-n", script, "-c", " ".join(command))
    assert result.returncode == 0 and "error" not in result.stderr, result.stderr
    return result.stdout


def stacks_in(text):
    """An aggregation's stacks, innermost frame first and without offsets, with their counts."""
    stacks = Counter()
    for block in re.split(r"\n\s*\n", text.strip()):
        *frames, count = (re.sub(r"\+0x\w+$|  \S+:\d+$", "", line.strip()) for line in block.splitlines())
        stacks[tuple(frames)] += int(count)
    return stacks


def in_order(frames, *wanted):
    remaining = iter(frames)
    return all(any(part in frame for frame in remaining) for part in wanted)


# It spins in recursion, in a comparator under libc, in the vDSO, in system calls and in a signal handler; and does
# so in a thread and a child as well, until each has used its share of CPU time.
BUSY = r"""
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#define APART __attribute__((noipa))
volatile long sink;
APART long spin(int depth) {
  if (depth == 0) { for (int i = 0; i < 3000; ++i) sink += i; return sink; }
  volatile char* room = alloca(16 + depth);
  room[0] = depth;
  return spin(depth - 1) * room[0];
}
APART int compare(const void* a, const void* b) { return *(const int*)a - *(const int*)b; }
APART void handler(int signal) { sink += spin(signal); }
APART void* work(void* unused) {
  struct timespec used;
  do {
    int numbers[200];
    for (int i = 0; i < 200; ++i) numbers[i] = rand();
    qsort(numbers, 200, sizeof(int), compare);
    sink += spin(30);
    for (int i = 0; i < 20; ++i) clock_gettime(CLOCK_MONOTONIC, &used), getppid();
    raise(SIGUSR1);
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  } while (used.tv_sec == 0 && used.tv_nsec < 500000000);
  return unused;
}
int main(int count, char** words) {
  if (count > 1) write(1, "ready\n", 6);
  signal(SIGUSR1, handler);
  while (count > 1) work(0);
  if (fork() == 0) _exit(work(0) != 0);
  pthread_t thread;
  pthread_create(&thread, 0, work, 0);
  work(0);
  pthread_join(thread, 0);
  return wait(0) < 0;
}
"""


def test_samples_of_stripped_code_without_frame_pointers_reach_the_first_frame(root):
    program = root.compile("busy.c", BUSY, "-fomit-frame-pointer", "-s")
    stacks = stacks_in(run_d(root, "profile-997 { @[ustack()] = count(); }", program))
    first = re.compile(r"busy`|libc.so.6`(_*clone3?|0x)")
    whole = sum(count for frames, count in stacks.items()
                if UNFINISHED not in frames and first.match(frames[-1]) and ("libc" in frames[-2]))
    assert stacks.total() > 500 and whole >= 0.99 * stacks.total()


def test_samples_name_threads_functions_modules_and_the_kernel(root):
    text = run_d(root, """
        profile-997 { @threads[pid, tid] = count(); @either[(arg0 != 0) + (arg1 != 0)] = count(); }
        profile-997 /arg1/ { @functions[ufunc(arg1), usym(arg1), umod(arg1)] = count(); }
        profile-997 /arg0/ { @kernel[func(arg0), stack()] = count(); }
        profile-499 { @slower = count(); }
        END { printa("thread %d %d %@d\\n", @threads); printa("either %d %@d\\n", @either); printa("slower %@d\\n", @slower);
              printa("user %A %A %A\\n", @functions); printa("kernel %a%k", @kernel); }""", root.compile("busy.c", BUSY))
    assert len(re.findall(r"(?m)^thread ", text)) == 3
    ((one, samples),) = re.findall(r"(?m)^either (\d+) (\d+)", text)
    assert one == "1" and int(samples) > int(re.search(r"slower (\d+)", text)[1]) > 0
    assert "user busy`spin busy`spin busy\n" in text and re.search(r"user libc.so.6`\w+ \S+ libc.so.6\n", text)
    assert re.search(r"kernel (vmlinux`\w+)\n +\1\n(.*`.*\n)* +vmlinux`do_syscall_64\n", text)


def test_a_static_program_is_sampled(root):
    stacks = stacks_in(run_d(root, "profile-997 { @[ustack()] = count(); }", root.compile("busy.c", BUSY, "-static")))
    assert any(in_order(frames, "busy`spin", "busy`work", "busy`main", "busy`_start") for frames in stacks)


def test_a_running_process_is_sampled(root):
    busy = root.start(root.compile("busy.c", BUSY), "for ever")
    read_line(busy.stdout)
    result = root.tool("-q", "-p", str(busy.pid), "-n",
                       "profile-997 { @[ustack()] = count(); } profile-997 /++n == 200/ { exit(0); }")
    stacks = stacks_in(result.stdout)
    assert stacks.total() == 200 and any(in_order(frames, "`spin", "`work", "`main", "`_start") for frames in stacks)
    assert busy.poll() is None


def test_script_frames_from_before_the_attach_are_inside_the_interpreter(root):
    busy = root.start(PERL, "-e", '$| = 1; sub spin { print "ready\\n"; 1 while 1 } spin()')
    read_line(busy.stdout)
    result = root.tool("-q", "-p", str(busy.pid), "-n",
                       "profile-997 { @[ustack()] = count(); } profile-997 /++n == 300/ { exit(0); }")
    stacks = [stack for stack in stacks_in(result.stdout) if "perl main::spin" in stack and UNFINISHED not in stack]
    assert stacks and all(in_order(stack, "main::spin", "`Perl_runops_standard", "`main") for stack in stacks)


SPINNERS = {
    "perl": (PERL, "sub inner { 1 until (times)[0] > 0.3 } sub outer { my @a = List::Util::first(sub { inner() }, 1) }\n"
                   "use List::Util; outer()", ["perl main::inner", "Util.so`", "perl main::outer", "`perl_run", "`main"]),
    "python": (PYTHON, "import time\ndef inner(_):\n while time.process_time() < 0.3: pass\n"
                       "def outer(): sorted([1], key=inner)\nouter()",
               ["python inner", "`_PyEval_EvalFrameDefault", "python outer", "python <module>", "`Py_BytesMain"]),
    "ruby": (RUBY, "def inner = (nil until Process.times.utime > 0.4)\ndef outer = [1].each { inner }\nouter",
             ["ruby Object#inner", "`rb_ary_each", "ruby Object#outer", "`ruby_run_node"]),
}


@pytest.mark.parametrize("interpreter, source, frames", SPINNERS.values(), ids=SPINNERS)
def test_samples_interleave_script_and_native_frames(root, interpreter, source, frames):
    stacks = stacks_in(run_d(root, "profile-997 { @[jstack()] = count(); }", interpreter, root.write("spin", source)))
    inside = {stack: count for stack, count in stacks.items() if frames[0] in stack}
    assert sum(inside.values()) > 50
    assert all(in_order(stack, *frames) for stack in inside if UNFINISHED not in stack)
    assert sum(count for stack, count in inside.items() if UNFINISHED in stack) <= 0.05 * sum(inside.values())


PROBES = {
    "system call": "syscall::clock_nanosleep:entry, syscall::*select*:entry, syscall::ppoll:entry",
    "system call's return": "syscall::clock_nanosleep:return, syscall::*select*:return, syscall::ppoll:return",
    "native return": "pid$target:libc:*sleep:return, pid$target:libc:select:return, pid$target:libc:ppoll:return",
    "script function": "perl$target::inner:sub-entry, python$target::inner:function-entry, ruby$target::inner:method-entry",
}


def sleeper(workspace, language):
    (*interpreter, _, source), frames = SLEEPERS[language]
    source = source.replace("sleep 1", "select undef, undef, undef, 0.01").replace("(1)", "(0.01)")
    return [*interpreter, workspace.write("sleeper", source)], [frame.replace(":", " ", 1) for frame in reversed(frames)]


@pytest.mark.parametrize("probes", PROBES.values(), ids=PROBES)
@pytest.mark.parametrize("language", SLEEPERS)
def test_any_clause_has_a_stack(user, language, probes):
    command, frames = sleeper(user, language)
    stacks = stacks_in(run_d(user, probes + " { @[ustack()] = count(); }", *command))
    assert any(in_order(stack, *frames, "`__libc_start_main") for stack in stacks), stacks
    assert not any(frame.startswith("(") for stack in stacks for frame in stack)


@pytest.mark.parametrize("probes", ["sched:::sleep", "sched:::on-cpu", PROBES["system call"]])
def test_the_kernel_copies_stacks_through_return_stubs(root, probes):
    command, frames = sleeper(root, "perl")
    stacks = stacks_in(run_d(root, "pid$target::Perl_pp_sselect:entry, pid$target:libc:select:entry { n++; }" +
                             probes + " { @[ustack()] = count(); }", *command))
    assert any(in_order(stack, "select", "`Perl_pp_sselect", *frames, "`main", "`_start") for stack in stacks), stacks


def test_a_wait_has_the_kernels_stack_and_a_fork_the_users(root):
    text = run_d(root, "sched:::sleep { stack(); } proc:::create { ustack(); }", PERL,
                 root.write("p", "sub spawn { fork or exit; wait } spawn(); sleep 1"))
    assert "vmlinux`do_nanosleep" in text and in_order(text.splitlines(), "`Perl_pp_fork", "perl main::spawn")


CALLS = r"""
#define APART __attribute__((noipa))
long counter = 1;
APART long leaf(long* address) { __asm__ volatile("nopl 0(%rax,%rax,1); nopl 0(%rax,%rax,1)"); return *address; }
APART long down(int depth) { return depth == 0 ? leaf(&counter) + 1 : down(depth - 1) * 3 + counter; }
APART long wide(void) { volatile char room[200000]; room[0] = 1; return leaf(&counter) + room[0]; }
int main(int count, char** words) { return (count == 1 ? down(2) : count == 2 ? down(300) : wide()) == 0; }
"""


def test_a_native_entry_has_its_callers_and_its_addresses_have_names(user):
    text = run_d(user, r"""
        pid$target::leaf:entry { ustack(); ustack(2); ufunc(ucaller); }
        pid$target::leaf:entry { printf(" %A %A %A", usym(arg0), umod(arg0), ufunc(1)); }
        pid$target::down:entry { n++; }
        BEGIN { ustack(); }""", user.compile("calls.c", CALLS))
    words = [re.sub(r"\+0x\w+$", "+", word) for word in text.split()]
    assert words[:5] == ["calls`leaf", *["calls`down+"] * 3, "calls`main+"]
    assert words[-7:] == ["calls`_start+", "calls`leaf", "calls`down+", "calls`down", "calls`counter", "calls", "0x1"]


def test_a_usdt_probe_has_a_stack(anyone):
    program = anyone.compile("probed.c", """
        #include <sys/sdt.h>
        __attribute__((noipa)) int order(int number) { DTRACE_PROBE1(shop, order, number); return number * number + 7; }
        int main(int count) { return order(count) != 8; }""")
    (stack,) = stacks_in(run_d(anyone, "shop$target:::order { @[ustack()] = count(); }", program))
    assert stack[:2] == ("probed`order", "probed`main") and stack[-1] == "probed`_start"


def test_a_stack_that_is_cut_or_cannot_be_finished_is_kept_and_marked(user):
    program, script = user.compile("calls.c", CALLS), "pid$target::leaf:entry { @[ustack()] = count(); }"
    (deep,) = stacks_in(run_d(user, script, program, "deep"))
    assert deep == ("calls`leaf", *["calls`down"] * 99, "(cut at ustackframes)")
    (whole,) = stacks_in(run_d(user, script, program, "deep", options=["-x", "ustackframes=999"]))
    assert whole.count("calls`down") == 301 and whole[-1] == "calls`_start"
    assert list(stacks_in(run_d(user, script, program, "too", "wide"))) == [("calls`leaf", "calls`wide", UNFINISHED)]


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_file_that_is_replaced_under_the_program_lends_it_no_names(user, build_id):
    source = """#include <stdio.h>
        #include <unistd.h>
        __attribute__((noipa)) int NAME(void) { return rename("newer", "older") + (getppid() < 0) + !access(__func__, 0); }
        int main(void) { return NAME() != 0; }"""
    for name in ("older", "newer"):
        user.compile(f"{name}.c", source, f"-DNAME=in_the_{name}_build", f"-Wl,--build-id={build_id}")
    (stack,) = stacks_in(run_d(user, "pid$target:libc:getppid:entry { @[ustack()] = count(); }", "./older"))
    assert stack[0] == "libc.so.6`getppid" and re.fullmatch("older`0x[0-9a-f]+", stack[1]) and stack[2:] == (UNFINISHED,)


def test_a_recording_gives_the_traced_frames_and_no_samples(user):
    command, frames = sleeper(user, "perl")
    user.record(*command)
    (stack,) = stacks_in(user.tool("-q", "-r", "trace", "-n", "syscall::pselect6:entry { @[ustack()] = count(); }").stdout)
    assert stack == ("libc.so.6`select", *frames, "(traced frames only: the stack was not copied here)")
    refused = user.tool("-r", "trace", "-n", "profile-97 { @ = count(); }")
    assert refused.returncode != 0 and "a recording holds no samples" in refused.stderr


def test_sampling_without_root_is_refused_before_the_program_runs(user):
    result = user.tool("-n", "profile-97 { @ = count(); }", "-c", "touch ran")
    assert result.returncode != 0 and "profile probes cannot fire" in result.stderr and "run as root" in result.stderr
    assert not (user.folder / "ran").exists()


LOCKS = r"""
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
pthread_mutex_t mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
_Atomic int other;
void wait_for_other_to_block(void) {
  for (int call = 0; call != 202; usleep(1000)) {
    char path[64];
    sprintf(path, "/proc/self/task/%d/syscall", other);
    FILE* file = fopen(path, "r");
    if (file) fscanf(file, "%d", &call), fclose(file);
  }
}
void* wants_mutex(void* unused) {
  other = gettid(), pthread_mutex_lock(&mutex), pthread_mutex_unlock(&mutex);
  return unused;
}
void* wants_to_read(void* unused) {
  other = gettid(), pthread_rwlock_rdlock(&rwlock), pthread_rwlock_unlock(&rwlock);
  return unused;
}
int main(void) {
  pthread_t thread;
  pthread_cond_t never = PTHREAD_COND_INITIALIZER;
  struct timespec past = {1};
  pthread_mutex_lock(&mutex);
  pthread_mutex_trylock(&mutex);
  pthread_mutex_lock(&mutex);
  pthread_cond_timedwait(&never, &mutex, &past);
  pthread_create(&thread, 0, wants_mutex, 0);
  wait_for_other_to_block();
  pthread_mutex_unlock(&mutex);
  pthread_join(thread, 0);
  pthread_rwlock_wrlock(&rwlock);
  pthread_create(&thread, 0, wants_to_read, 0);
  wait_for_other_to_block();
  pthread_rwlock_unlock(&rwlock);
  return pthread_join(thread, 0);
}
"""


def test_plockstat_tells_each_locks_story_in_order(anyone):
    text = run_d(anyone, """
        plockstat$target::: { printf("%A %s %s %d\\n", usym(arg0), pid == tid ? "main" : "other", probename, arg1); }
        plockstat$target:::mutex-block, plockstat$target:::rw-blocked { ustack(); }""",
                 anyone.compile("locks.c", LOCKS))
    assert re.findall(r"(?m)^locks`mutex (.*)", text) == [
        "main mutex-acquire 0", "main mutex-error 35", "main mutex-release 0", "main mutex-acquire 0", "other mutex-block 0",
        "main mutex-release 0", "other mutex-blocked 1", "other mutex-acquire 0", "other mutex-release 0"]
    assert re.findall(r"(?m)^locks`rwlock (.*)", text) == [
        "main rw-acquire 1", "other rw-block 0", "main rw-release 1", "other rw-blocked 0", "other rw-acquire 0",
        "other rw-release 0"]
    assert in_order(text.splitlines(), "locks`wants_mutex+", "locks`wants_to_read+")
