#include "probes/selection.h"

#include <algorithm>

#include "support/error.h"
#include "support/text.h"
#include "wire/glob.h"

namespace stratrace::probes {
namespace {

// Called so often, and so quick, that tracing them would bury the trace and slow the program.
constexpr std::string_view kHotLeaves[] = {
    // Strings and memory
    "str*", "stp*", "mem[cfmprs]*", "rawmemchr", "wc*", "wmem*", "mb*", "bcmp", "bcopy", "bzero", "btowc",
    "index", "rindex", "explicit_bzero", "ffs*", "ato[ifl]*", "*s*printf", "bsearch", "nl_langinfo*",
    "localeconv", "uselocale",
    // The allocator
    "malloc*", "calloc", "realloc*", "free", "cfree", "*memalign", "aligned_alloc", "*valloc",
    // ctype, numbers and signal sets
    "isal*", "isascii", "isblank*", "iscntrl*", "isctype", "isdigit*", "isgraph*", "islower*", "isprint*",
    "ispunct*", "isspace*", "isupper*", "isxdigit*", "isw*", "to[alu]*", "tow*", "isinf*", "isnan*",
    "finite*", "frexp*", "ldexp*", "modf*", "scalbn*", "copysign*", "abs", "l*abs", "hton?", "ntoh?",
    "sig*set", "sigismember",
    // Locks, which show as a futex call when they are contended, and thread-local state
    "pthread_mutex*", "pthread_rwlock*", "pthread_spin_*", "pthread_cond_signal", "pthread_cond_broadcast",
    "pthread_?etspecific", "pthread_self", "pthread_equal", "pthread_once", "pthread_setcancel*", "sem_init",
    "sem_destroy", "sem_post", "sem_trywait", "f*lockfile", "*c_unlocked", "*char_unlocked"};

// Names with a leading underscore are libc's own business, except these.
constexpr std::string_view kPublicAllTheSame[] = {
    "_exit",         "_Fork",       "__open*_2",   "__printf_chk", "__fprintf_chk", "__v[fp]*printf_chk",
    "__*read*_chk",  "__recv*_chk", "__*poll_chk", "__fgets_chk",  "__getcwd_chk",  "__realpath_chk",
    "__*syslog_chk", "__*xstat*"};

}  // namespace

bool in_default_set(std::string_view name) {
  if (name.empty()) return false;
  return name[0] == '_' ? wire::any_glob_matches(kPublicAllTheSame, name)
                        : !wire::any_glob_matches(kHotLeaves, name);
}

bool module_matches(std::string_view glob, const ModuleNames& names) {
  const auto matches = [&](const std::string& name) {
    return !name.empty() && (wire::glob_matches(glob, name) || wire::glob_matches(glob, module_stem(name)));
  };
  return (glob == "a.out" && names.size() == kNamesOfProgram) ||
         std::any_of(names.begin(), names.end(), matches);
}

bool function_matches(const std::string& glob, std::string_view name) {
  return wire::glob_matches(glob, name) || (name.contains('(') && wire::glob_matches(glob + "(*", name));
}

std::vector<wire::CopyList> copy_lists(const std::vector<NativeCapture>& captures) {
  std::vector<wire::CopyList> lists;
  for (const NativeCapture& capture : captures) {
    if (capture.copies.count != 0 && !std::ranges::contains(lists, capture.copies))
      lists.push_back(capture.copies);
  }
  return lists;
}

bool is_libc(const ModuleNames& names) { return names.front() == "libc.so.6"; }

Selection::Selection(bool enabled, const std::vector<std::string>& globs, const Captures& captures)
    : enabled_(enabled),
      is_for_script_(!captures.native.empty()),
      nothing_more_(captures.nothing_more),
      usdt_(captures.usdt) {
  const std::vector<wire::CopyList> lists = copy_lists(captures.native);
  for (const std::string& glob : globs) {
    const auto refuse = [&](std::string_view why) {
      throw Error(fmt::format("--native '{}' can never match: {}", printable(glob), why), 2);
    };
    const size_t colon = glob.find(':');
    if (!enabled) refuse("--layers leaves out the native layer");
    if (colon == std::string::npos || colon == 0 || colon + 1 == glob.size()) {
      refuse("write MODULE:FUNCTION, as in 'libc.so*:open*'");
    }
    if (glob.find('/') < colon) refuse("MODULE is a file's base name, without its folder");
    Wish wish{.wanted = true, .stack = captures.stacks.native_globs.contains(glob)};
    for (const NativeCapture& capture : captures.native) {
      const size_t list = std::ranges::find(lists, capture.copies) - lists.begin();
      if (capture.glob == glob) wish.add({true, capture.arguments, list < lists.size() ? 1U << list : 0});
    }
    globs_.push_back({glob.substr(0, colon), glob.substr(colon + 1), wish});
  }
}

Selection::InModule Selection::in_module(const ModuleNames& names) {
  InModule chosen;
  chosen.default_set_ = enabled_ && globs_.empty() && is_libc(names);
  for (NativeGlob& glob : globs_) {
    if (!module_matches(glob.module, names)) continue;
    glob.module_seen = true;
    chosen.globs_.push_back(&glob);
  }
  return chosen;
}

Wish Selection::InModule::wish_for(std::string_view symbol, std::string_view name) {
  Wish wish{default_set_ && in_default_set(symbol)};
  for (NativeGlob* glob : globs_) {
    if (!wire::glob_matches(glob->function, symbol) &&
        (name == symbol || !function_matches(glob->function, name)))
      continue;
    glob->matched = true;
    wish.add(glob->wish);
  }
  return wish;
}

void Selection::note_unmatched(Notes& notes) const {
  usdt_.note_unmatched(notes);
  for (const NativeGlob& glob : globs_) {
    if (glob.matched) continue;
    notes.add(glob.module_seen
                  ? "--native {} never matched: the module has no such symbol; check the name, or install "
                    "its debug symbols"
                  : "--native {} never matched: no such module was loaded; check the name against ldd",
              fmt::format("'{}:{}'", printable(glob.module), printable(glob.function)));
  }
}

}  // namespace stratrace::probes
