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

bool in_default_set(std::string_view name) {
  if (name.empty()) return false;
  return name[0] == '_' ? wire::any_glob_matches(kPublicAllTheSame, name)
                        : !wire::any_glob_matches(kHotLeaves, name);
}

}  // namespace

bool is_libc(const ModuleNames& names) { return names.front() == "libc.so.6"; }

Selection::Selection(bool enabled, const std::vector<std::string>& globs) : enabled_(enabled) {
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
    globs_.push_back({glob.substr(0, colon), glob.substr(colon + 1)});
  }
}

Selection::InModule Selection::in_module(const ModuleNames& names) {
  InModule chosen;
  chosen.default_set_ = enabled_ && globs_.empty() && is_libc(names);
  for (NativeGlob& glob : globs_) {
    const auto matches = [&](const std::string& name) {
      return !name.empty() &&
             (wire::glob_matches(glob.module, name) || wire::glob_matches(glob.module, module_stem(name)));
    };
    if (std::none_of(names.begin(), names.end(), matches)) continue;
    glob.module_seen = true;
    chosen.globs_.push_back(&glob);
  }
  return chosen;
}

bool Selection::InModule::wants(std::string_view symbol, std::string_view name) {
  bool wanted = default_set_ && in_default_set(symbol);
  for (NativeGlob* glob : globs_) {
    // A C++ function may be named with or without its parameters.
    const bool matches = wire::glob_matches(glob->function, symbol) ||
                         (name != symbol && (wire::glob_matches(glob->function, name) ||
                                             wire::glob_matches(glob->function + "(*", name)));
    glob->matched |= matches;
    wanted |= matches;
  }
  return wanted;
}

void Selection::note_unmatched(Notes& notes) const {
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
