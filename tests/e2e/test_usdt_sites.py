"""The USDT probes of compiled programs: other people's, by jump and by uprobe."""

from harness import notes

# Each probe is in `roomy`, where a jump fits, and in `cramped`, whose indirect jump could land anywhere.
OPERANDS = r"""
#define _SDT_HAS_SEMAPHORES 1
#include <stdio.h>
#include <string.h>
#include <sys/sdt.h>
#include <sys/wait.h>
#include <unistd.h>
#define SEMAPHORE(name) unsigned short app_##name##_semaphore __attribute__((section(".probes")))
SEMAPHORE(text); SEMAPHORE(unwanted);
int table[4] = {10, -20, 30, 40};

#define SITE(name, operands)                                                                                     \
  "1: nop; xchg %%ax, %%ax; nopl (%%rax); nopl (%%rax)\n.pushsection .note.stapsdt, \"\", @note\n.balign 4\n"     \
  ".long 8, 3f - 2f, 3\n.asciz \"stapsdt\"\n2: .quad 1b, 0, 0\n.asciz \"app\", \"" name "\", \"" operands "\"\n"  \
  "3: .balign 4\n.popsection\n"
#define PROBES                                                                                                   \
  __asm__ volatile("mov $0x1122334455667788, %%rax; mov $-2, %%rbx; mov $12, %%r12; mov $15, %%r15; mov $-9, %%r9\n" \
    SITE("registers", "8@%%rax -4@%%ebx 4@%%ebx 2@%%ax -1@%%al 1@%%ah 8@%%r12 -4@%%r15d -2@%%r9w 1@%%r9b %%r12 "  \
                      "-8@%%rbx")                                                                                \
    "lea table(%%rip), %%rax; mov $2, %%ecx; lea -136(%%rsp), %%rsp; movq $77, (%%rsp)\n"                        \
    SITE("memory", "-4@(%%rax) -4@4(%%rax) -4@-4(%%rax,%%rcx,4) 4@0x4(%%rax,%%rcx,4) -4@table(%%rip) "           \
                   "-4@8+table(%%rip) -4@table+12(%%rip) 8@(%%rsp) -1@4(%%rax)")                                 \
    "lea 136(%%rsp), %%rsp\n"                                                                                    \
    SITE("others", "-4@$-5 8@$1234567890123 8@(%%rcx) 8f@%%xmm0 4@missing(%%rip) 4@$6")                          \
    : : : "rax", "rbx", "rcx", "r9", "r12", "r15", "memory");                                                    \
  if (app_text_semaphore) STAP_PROBE3(app, text, text, 0, 5);                                                    \
  STAP_PROBE(app, unwanted);

__attribute__((noinline)) void roomy(const char* text) { PROBES __asm__ volatile("nopl 1(%rax,%rax)"); }
__attribute__((noinline)) void cramped(const char* text) {
  PROBES __asm__ volatile("lea 1f(%%rip), %%rax; jmp *%%rax; 1:" ::: "rax");
}

int main(void) {
  char text[8];
  strcpy(text, "parent");
  roomy(text);
  cramped(text);
  printf("%d %d\n", app_text_semaphore != 0, app_unwanted_semaphore);
  fflush(stdout);
  if (fork() == 0) cramped(strcpy(text, "child")); else wait(NULL);
}
"""

EXPECTED = {
    "app:registers": ["0x1122334455667788", -2, 2 ** 32 - 2, 0x7788, -0x78, 0x77, 12, 15, -9, 247, 12, -2],
    "app:memory": [10, -20, -20, 40, 10, 30, 40, 77, -20],
    "app:others": [-5, "0x11f71fb04cb", "?", "?", "?", 6],
    "app:text": ["parent", "NULL", 5],
}
CHOSEN = ["--usdt", "app:[rmo]*", "--usdt", "app:text(string, string)"]


def hits(trace, function):
    return [(hit["name"], hit["args"]) for hit in trace.marks if hit.get("function") == function]


def test_every_operand_form_reads_the_same_by_jump_and_by_uprobe(root):
    run, trace = root.record(root.compile("operands.c", OPERANDS), options=CHOSEN)
    assert run.stdout == "1 0\n"
    assert hits(trace, "roomy") == list(EXPECTED.items())
    assert hits(trace, "cramped") == [*EXPECTED.items(), *(EXPECTED | {"app:text": ["child", "NULL", 5]}).items()]


def test_without_root_a_probe_with_no_room_is_reported_as_unseen(user):
    run, trace = user.record(user.compile("operands.c", OPERANDS), options=CHOSEN)
    assert hits(trace, "roomy") == list(EXPECTED.items())
    assert hits(trace, "cramped") == []
    assert any("app:registers" in note and "as root, a uprobe is used" in note for note in notes(run))


def test_other_peoples_probes_stay_off_unless_asked_for(user):
    run, trace = user.record(user.compile("operands.c", OPERANDS))
    assert run.stdout == "0 0\n" and not [hit for hit in trace.marks if hit.get("usdt")]


def test_debians_libruby(root):
    trace = root.record_unchanged("/usr/bin/ruby", "--disable-gems", "-e", """
        def fail = raise(KeyError)
        3.times { fail rescue nil }; list = [1, 2, 3, 4, 5, 6, ARGV]; p list""",
                                  options=["--usdt", "ruby:raise(string,string)", "--usdt", "ruby:array-create(int,string)"])
    assert [hit["args"] for hit in trace.marked("ruby:raise")][-3:] == [["KeyError", "-e", 2]] * 3
    assert [7, "-e", 3] in [hit["args"] for hit in trace.marked("ruby:array-create")]
