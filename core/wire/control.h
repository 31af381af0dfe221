// The control conversation between an agent and the tracer.
//
// The agent connects to an abstract SOCK_SEQPACKET socket, asks, and closes the connection before it returns
// to the program, so it holds no descriptor. Each Request gets one Reply. A connection opens with `join`,
// which proves with the session's token that the caller belongs to the traced tree.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "wire/adapter.h"
#include "wire/capture.h"
#include "wire/copy_rule.h"
#include "wire/record.h"

namespace stratrace::wire {

inline constexpr uint32_t kProtocolVersion = 1;
inline constexpr size_t kMaxPayload = 60000;
inline constexpr size_t kMaxDescriptors = 2;
inline constexpr uint32_t kMaxAdapters = 64;
inline constexpr uint32_t kMaxNativeFunctions = 1 << 21;  // As many as a Hook's argument can name.

// Names the connected socket and the agent's library, as two descriptors, to a new image.
inline constexpr char kAgentVariable[] = "STRATRACE_AGENT=";

// How Stratrace's libraries are named to the loader. Going through a descriptor works whatever the process's
// user or mount namespace. The loader knows libraries by name, so the spelling is one that a program would
// not use for a descriptor of its own.
inline constexpr std::string_view kLibraryFolder = "/proc/self/fd/../fd/";

struct Rendezvous {
  char name[40];  // Of the abstract socket, NUL-padded.
  uint64_t token[2];
};

enum class Ask : uint32_t {
  join,      // words: the token.
  library,   // Reply: the agent's library.
  hello,     // words: Gates. payload: the program's arguments. Reply: Settings; the arena, the pressure flag.
  pid,       // Reply words: the caller's pid as the tracer sees it.
  module,    // words: image, load bias, dynamic section, ModuleRole. payload: path. Brings the open file.
  resolved,  // payload: what each IFUNC resolver returned.
  reserved,  // words: the address of the trampolines, or 0.
  installed,  // words: errno. payload: addresses of patches whose original bytes differed.
  inherit,    // words: image. A forked child asks for the uprobes that its parent has.
  adapter,    // words: its number. Reply: its library; payload: its path.
  failed,     // words: an adapter's number. payload: why it could not be loaded.
  divert,     // payload: Diversions, for the modules that follow.
};

// What the tracer wants next for the module under discussion.
enum class Order : uint32_t {
  done,     // words: whether the module is an interpreter that has an adapter, and whether it has uprobes.
            // payload: addresses of the USDT semaphores to raise.
  resolve,  // payload: addresses of IFUNC resolvers to call.
  reserve,  // words: size of the trampolines, start and end of the module, a hash of the trampolines.
  install,  // words: size of the trampolines, number of patches.
            // Brings a memory file: the Patch array in order of address, then the trampolines.
};

struct Request {
  uint32_t version = kProtocolVersion;
  Ask ask = Ask::join;
  uint64_t words[6] = {};
};

struct Reply {
  uint32_t version = kProtocolVersion;
  Order order = Order::done;
  uint64_t words[4] = {};
};

// A control message that carries descriptors, laid out as a cmsghdr and its data.
struct Rights {
  size_t length;
  int level;
  int type;
  int descriptors[kMaxDescriptors];
};

struct Patch {
  uint64_t address;
  uint8_t size;
  uint8_t original[7];
  uint8_t replacement[8];
};

// Where trampolines enter the agent.
struct Gates {
  uint64_t entry;    // A call.
  uint64_t exit;     // A return that does not pass through a stub.
  uint64_t hook;     // Anywhere; keeps the flags.
  uint64_t syscall;  // At a system call.
};

// What a module's trampolines open with.
struct TrampolinesHeader {
  Gates gates;
  // An .eh_frame_hdr with no table. The rules are one CIE, then one FDE.
  struct {
    uint8_t version_and_encodings[4];
    uint32_t distance_to_rules;
  } unwinding_index;
};

// What a trampoline passes to the hook and system call gates: `hook | argument << 8`.
enum class Hook : uint8_t {
  call_in_place,  // A call that gets no stub. argument: native function << 3 | argument count.
  point,          // argument: native function.
  real_caller,    // The function reads its return address, which must not be a stub.
  backtrace,      // At _Unwind_Backtrace. argument: the signed distance from there to _Unwind_GetIP.
  find_object,    // At _dl_find_object, which unwinders ask for the rules at an address.
  find_rules,     // At _Unwind_Find_FDE, since a libgcc built for glibc before 2.35 does not ask that.
  stack_switched,
  swapcontext,
  makecontext,
  loader_changed,
  loader_calls,
  interpreter,  // argument: its adapter's number.
  script_start,
  syscall,
  after_syscall,
  before_cancellable,  // At the entry of glibc's function for cancellable system calls, whose `syscall` must
                       // stay put.
  after_cancellable,   // At its `ret`.
  copy,                // argument: a bit for each of the copy lists that applies to this function.
  stack,               // Copy the stack, for the entry that follows.
  usdt = 0x80,         // argument: how far before the trampoline's return address its usdt_site lies.
};

struct Settings {
  Rendezvous rendezvous;
  uint64_t kernel_cookie;  // 0 if the kernel programs are not running.
  uint32_t image;
  uint32_t pid;
  bool use_tsc;
  bool inline_syscalls;
  bool script_lines;  // Say where the script is at each system call.
  bool copy_stacks;
  bool usdt_stacks;     // At each USDT probe.
  bool attached;        // The tree was running already, so the agent takes its hooks out when tracing ends.
  bool drop_when_full;  // Rather than wait for the tracer.
  bool copies_at_returns;
  ContextWanted context;  // Less what the kernel programs report.
  CopyList copy_lists[kMaxCopyLists];
  RubyOptions ruby;
  char library_path[1024];
  // NUL-terminated globs, each led by '+' (trace), '-' (skip) or '^' (copy the stack); an empty string ends
  // the list.
  char script_globs[4096];
  syscall_rule syscall_rules[SYSCALL_RULE_COUNT];
};

}  // namespace stratrace::wire
