"""Native probes: libraries, symbols, signals, and programs that cannot take the agent."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import PERL, notes

PLUGIN = r"""
    #define _GNU_SOURCE
    #include <dlfcn.h>
    #include <stdio.h>
    __attribute__((noipa, constructor)) void NAME_setup(void) { puts("setup"); }
    __attribute__((noipa)) int NAME_next(void) { return dlsym(RTLD_NEXT, "NAME_next") != 0; }
"""


def test_libraries_loaded_later_are_probed_from_their_constructors_and_named_rightly(anyone):
    (anyone.folder / "plugins").mkdir()
    for name in ("one", "two"):
        anyone.compile(f"{name}.c", PLUGIN.replace("NAME", name), "-shared", "-fPIC")
        (anyone.folder / name).rename(anyone.folder / f"plugins/lib{name}.so")
    program = anyone.compile("host.c", r"""
        #include <dlfcn.h>
        #include <stdio.h>
        __attribute__((noipa)) void* open_plugin(const char* file) { return dlopen(file, RTLD_NOW | RTLD_GLOBAL); }
        int main(void) {
          for (int i = 0; i < 3; ++i) {
            void* plugin = open_plugin(i % 2 ? "libtwo.so" : "libone.so");
            printf("%d\n", ((int (*)(void))dlsym(plugin, i % 2 ? "two_next" : "one_next"))());
            dlclose(plugin);
          }
        }""", "-Wl,--enable-new-dtags,-rpath,$ORIGIN/plugins")
    trace = anyone.record_unchanged(program, options=["--native", "host:*", "--native", "lib???.so:*_[ns]e*",
                                                      "--native", "libc.so.6:dlopen"])
    assert trace.run.stdout == "setup\n0\n" * 3
    calls = [frame for frame in trace.in_layer("native") if frame.entry["module"] in ("libone.so", "libtwo.so")]
    assert [call.name for call in calls] == "one_setup one_next two_setup two_next one_setup one_next".split()
    assert calls[0].is_under("native:dlopen") and calls[0].parent.end["end"] == "returned"


def test_a_linked_librarys_constructor_the_loader_and_start(anyone):
    program = anyone.compile("empty.c", "int main(void) {}", "-Wl,--no-as-needed", "-l:libjemalloc.so.2")
    trace = anyone.record_unchanged(program, options=["--native", "*:*"])
    start = trace.only("native:_start")
    assert start.end["end"] == "open" and trace.only("native:main").is_under("native:_start", "native:__libc_start_main")
    before = trace.frames[:trace.frames.index(start)]
    assert {"libjemalloc.so.2", "ld-linux-x86-64.so.2"} <= {frame.entry.get("module") for frame in before}
    # jemalloc's constructor sets the allocator up, and is the first to map memory.
    assert any(frame.label == "native:mmap" for frame in before)


def test_static_functions_are_found_in_a_debug_file(user):
    program = user.compile("split.c", "__attribute__((noipa)) static int hidden(int n) { return n + 1000; }\n"
                                      "int main(void) { return hidden(1) != 1001; }", "-Wl,--build-id")
    build_id = re.search(r"Build ID: (\w+)", user.run("readelf", "-n", program).stdout)[1]
    debug = user.folder / f"debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug"
    debug.parent.mkdir(parents=True)
    subprocess.run(f"objcopy --only-keep-debug split {debug} && strip split", shell=True, cwd=user.folder, check=True)
    assert "no such symbol" in user.record(program, options=["--native", "split:hidden"])[0].stderr
    user.environment["STRATRACE_DEBUG_DIR"] = str(user.folder / "debug")
    assert user.record_unchanged(program, options=["--native", "split:hidden"]).only("native:hidden").end["value"] == 1001


def test_ifuncs_have_their_public_names_arguments_and_values(user):
    program = user.compile("strings.c", r"""
        #include <string.h>
        __attribute__((noipa)) size_t work(char* to) { memset(to, 'x', 15); memcpy(to, "ab", 2); return strlen(to); }
        int main(void) { char text[16] = ""; return work(text) != 15; }""", "-fno-builtin", "-Wl,-z,now")
    trace = user.record_unchanged(program, options=["--native", "strings:work", "--native", "libc.so*:*"])
    memset, memcpy, strlen = [frame for frame in trace.frames if frame.parent and frame.parent.name == "work"]
    assert (memset.name, memset.entry["args"][1:], memset.end["value"]) == ("memset", [120, 15], memset.entry["args"][0])
    assert memcpy.name == "memcpy" and memcpy.entry.get("aliases") == ["memmove"]
    assert (strlen.name, strlen.end["value"]) == ("strlen", 15)


def test_a_script_is_followed_into_an_extension_and_back(user):
    trace = user.record_unchanged(PERL, "-MList::Util=first", "-e", r"sub test { getppid } &first(\&test, 1)",
                                  options=["--native", "*:*"])
    assert trace.only("syscall:getppid").is_under("perl:List::Util::first", "native:Perl_pp_entersub", "perl:main::test")


def test_signals_that_land_inside_probes_lose_and_tear_nothing(anyone):
    program = anyone.compile("storm.c", r"""
        #include <signal.h>
        #include <stdio.h>
        #include <sys/time.h>
        static volatile int handled;
        __attribute__((noipa)) int busy(int n) { return n + 1000; }
        __attribute__((noipa)) void on_alarm(int number) { handled += busy(number) > 0; }
        int main(void) {
          signal(SIGALRM, on_alarm);
          setitimer(ITIMER_REAL, &(struct itimerval){{0, 50}, {0, 50}}, NULL);
          int calls = 0;
          for (; calls < 100000 || (handled < 50 && calls < 1000000); ++calls) busy(calls);
          signal(SIGALRM, SIG_IGN);
          printf("%d %d", calls, handled);
        }""")
    result, trace = anyone.record(program, options=["--native", "storm:*"])
    calls, handled = map(int, result.stdout.split())
    assert (trace.counts("native")["busy"], trace.counts("native")["on_alarm"], trace.lost) == (calls + handled, handled, 0)
    assert {frame.end["end"] for frame in trace.calls("native:busy")} == {"returned"}


def test_a_thread_that_is_cancelled_inside_a_probe_or_a_patched_system_call_cleans_up(anyone):
    program = anyone.compile("cancel.cc", r"""
        #include <pthread.h>
        #include <unistd.h>
        #include <atomic>
        #include <cstdio>
        extern "C" __attribute__((noipa)) long leaf(long value) { return value * value + 12345; }
        std::atomic<int> started, cleanups;
        void compute() { pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, 0); for (++started; leaf(1);) {} }
        void make_calls() { for (++started; write(-1, "", 0);) {} }
        void* guarded(void* work) { struct Guard { ~Guard() { ++cleanups; } } guard; ((void (*)())work)(); return 0; }
        int main() {
          for (int round = 0; round < 400; ++round) {
            pthread_t thread;
            pthread_create(&thread, 0, guarded, (void*)(round % 2 ? compute : make_calls));
            while (started == round) usleep(20);
            pthread_cancel(thread), pthread_join(thread, 0);
          }
          printf("%d", cleanups.load());
        }""")
    trace = anyone.record_unchanged(program, options=["--native", "cancel:leaf", "--last", "32K"])
    assert trace.run.stdout == "400" and trace.calls("native:leaf")


def test_an_unwinder_that_asks_glibc_finds_rules_wherever_a_signal_lands(user):
    program = user.compile("rules.c", r"""
        #define _GNU_SOURCE
        #include <dlfcn.h>
        #include <signal.h>
        #include <stdio.h>
        #include <unistd.h>
        __attribute__((noipa)) long leaf(long value) { return value * value + 12345; }
        volatile int asked, missing;
        void ask(int, siginfo_t*, void* context) {
          struct dl_find_object found;
          void* at = (void*)((ucontext_t*)context)->uc_mcontext.gregs[REG_RIP];
          ++asked, missing += _dl_find_object(at, &found) != 0 || !found.dlfo_eh_frame;
        }
        int main() {
          sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = ask, .sa_flags = SA_SIGINFO}, 0);
          for (ualarm(200, 200); asked < 2000;) leaf(getppid());
          printf("%d", missing);
        }""")
    assert user.record_unchanged(program, options=["--native", "rules:leaf", "--last", "32K"]).run.stdout == "0"


def test_it_works_without_restartable_sequences(user):
    user.environment["GLIBC_TUNABLES"] = "glibc.pthread.rseq=0"
    trace = user.record_unchanged(PERL, "-e", "sub f { getppid } f() for 1 .. 1000")
    assert sum(call.is_under("perl:main::f", "native:getppid") for call in trace.calls("syscall:getppid")) == 1000


def test_a_program_that_scribbles_on_its_ring_harms_neither_side(anyone):
    program = anyone.compile("vandal.c", r"""
        #include <stdio.h>
        #include <stdlib.h>
        #include <string.h>
        #include <unistd.h>
        int main(void) {
          FILE* maps = fopen("/proc/self/maps", "r");
          unsigned long start, end, offset;
          for (char line[512]; fgets(line, sizeof line, maps);) {
            if (!strstr(line, "memfd:stratrace") || sscanf(line, "%lx-%lx %*s %lx", &start, &end, &offset) != 3) continue;
            for (int round = 0; round < 50 && offset != 0; ++round) {
              for (int i = 0; i < 3000; ++i) getppid();
              for (long* at = (long*)start; at < (long*)end; ++at) *at = *at * 6364136223846793005 + round;
            }
          }
          puts("alive");
        }""")
    result, trace = anyone.record(program)
    assert (result.returncode, result.stdout) == (0, "alive\n")
    assert trace.lost or len(trace.calls("syscall:getppid")) == 150_000


def test_a_program_built_with_address_sanitizer_runs(user):
    user.environment["ASAN_OPTIONS"] = "detect_leaks=0"
    program = user.compile("checked.c", "#include <unistd.h>\nint main(void) { getppid(); }", "-fsanitize=address")
    assert user.record_unchanged(program).only("native:getppid")


ENVIRONMENT = r"""
    #include <fcntl.h>
    #include <stdio.h>
    int main(int argc, char** argv, char** env) {
      while (*env) puts(*env++);
      for (int fd = 3; fd < 200; ++fd) if (fcntl(fd, F_GETFD) >= 0) printf("%d\n", fd);
    }"""


@pytest.mark.parametrize("wrapper", [[], ["env"]])
def test_a_static_program_is_not_altered(anyone, wrapper):
    trace = anyone.record_unchanged(*wrapper, anyone.compile("alone.c", ENVIRONMENT, "-static"))
    assert "not seen inside ./alone: it is linked statically" in trace.run.stderr


def test_a_setuid_program_is_not_altered_and_user_launches_as_someone_else(root):
    program = root.compile("mighty.c", ENVIRONMENT)
    (root.folder / program).chmod(0o4755)
    result, trace = root.record(program, options=["--user", "nobody"])
    assert "USER=nobody" in result.stdout and not re.search(r"PRELOAD|STRATRACE|^\d", result.stdout, re.M)
    assert "gains privileges" in notes(result)[0] and trace.calls("syscall:fcntl")

    result, trace = root.record(PERL, "-e", "sub who { print qq{$< $>} } who()", options=["--user", "nobody"])
    assert (result.stdout, notes(result)) == ("65534 65534", []) and trace.only("perl:main::who")


def test_code_is_patched_after_root_is_dropped_and_under_a_ban_on_writable_code(root):
    shutil.copy("/lib/x86_64-linux-gnu/libm.so.6", root.folder / "libcopy.so")
    for restriction in ("setuid(65534)", "prctl(65, 1, 0, 0, 0)"):  # The second is PR_SET_MDWE.
        program = root.compile("late.c", f"""
            #include <dlfcn.h>
            #include <sys/prctl.h>
            #include <unistd.h>
            int main(void) {{
              (void)!{restriction};
              return ((long (*)(double))dlsym(dlopen("./libcopy.so", RTLD_NOW), "lround"))(2.6);
            }}""")
        trace = root.record_unchanged(program, options=["--native", "libcopy.so:lround"])
        assert trace.only("native:lround").end["value"] == 3


def test_a_one_byte_function_takes_a_uprobe_and_only_without_root_goes_unprobed(anyone, request):
    program = anyone.compile("cramped.c", r"""
        #include <sys/wait.h>
        #include <unistd.h>
        void first(int), second(int);
        __asm__(".text; .type first,@function; first: ret; .size first,1;"
                ".type second,@function; second: ret; .size second,1; .type after,@function; after: ret; .size after,1");
        int main(void) { first(1); const int parent = fork() != 0; wait(0); second(2 + parent); first(4); }""")
    trace = anyone.record_unchanged(program, options=["--native", "cramped:*", "--layers", "native"])
    calls = [(call.name, call.entry["args"][0], call.end["end"]) for call in trace.in_layer("native")
             if call.name in ("first", "second") and call.parent.name == "main"]
    if "root" in request.node.name.partition("[")[2]:
        assert notes(trace.run) == []
        assert calls == [(name, argument, "returned") for name, argument in [
            ("first", 1), ("second", 2), ("first", 4), ("second", 3), ("first", 4)]]
    else:
        assert calls == [] and "not probed: cramped:first, cramped:second" in trace.run.stderr


def test_all_of_libc_can_be_probed_without_root(user):
    result, _ = user.record("true", options=["--native", "libc.so.6:*"])
    assert [note for note in notes(result) if "no jump can be placed" in note] == []


def test_doctor(anyone, request):
    lines = dict(re.fullmatch(r"(.{17}) (.*)", line).groups() for line in anyone.tool("doctor").stdout.splitlines())
    verdicts = {title.strip(): verdict for title, verdict in lines.items()}
    functions = verdicts.pop("kernel: functions")
    assert functions == "works" or "function_graph" in functions or "run as root" in functions
    for verdict in (verdicts.pop("syscall: kernel"), verdicts.pop("kernel: waits")):
        assert verdict == "works" if "root" in request.node.name else "run as root" in verdict
    assert verdicts.pop("attaching") == "works" or Path("/proc/sys/kernel/yama").exists()
    assert len(verdicts) == 5 and set(verdicts.values()) == {"works"}
