#include "usdt/provider.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <map>
#include <mutex>
#include <set>

#include "usdt/descriptor.h"
#include "wire/short_text.h"
#include "wire/usdt_notes.h"

namespace stratrace::usdt {
namespace {

constexpr size_t kLongestName = 63;  // As in DTrace.
constexpr size_t kMostProbes = 4096;

using Path = ShortText<64>;

// Debuggers open a library by the name that the loader has for it, so this cannot go through /proc/self.
Path path_of(int descriptor) {
  char pid[16];
  const ssize_t size = readlink("/proc/self", pid, sizeof pid);
  return Path() << "/proc/" << std::string_view(pid, std::max<ssize_t>(size, 0)) << "/fd/"
                << static_cast<unsigned>(descriptor);
}

struct Provider {
  int descriptor;
  Path path;
  std::vector<Probe> probes;
};

struct Registry {
  std::mutex mutex;
  std::map<std::pair<std::string, std::vector<ProbeDeclaration>>, Provider> providers;
};

// Never destroyed: other threads may fire probes while the process exits.
Registry& registry() {
  static Registry* const instance = [] {
    pthread_atfork([] { registry().mutex.lock(); }, [] { registry().mutex.unlock(); },
                   [] {
                     for (auto& [key, provider] : registry().providers)
                       provider.path = path_of(provider.descriptor);
                     registry().mutex.unlock();
                   });
    return new Registry;
  }();
  return *instance;
}

void check_name(std::string_view what, const std::string& name, std::string_view as_given) {
  constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";
  const auto refuse = [&](std::string_view why) {
    std::string shown(as_given.substr(0, 2 * kLongestName));
    std::replace_if(shown.begin(), shown.end(), [](char c) { return c < ' ' || c > '~'; }, '?');
    throw std::invalid_argument(std::string(what) + " name '" + shown + "' " + std::string(why));
  };
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  if (name.empty() || name.size() > kLongestName) refuse("must have 1 to 63 characters");
  if (name.find_first_not_of(kLetters) != std::string::npos || is_digit(name.front()))
    refuse("must be letters, digits, '_' and '-', and not start with a digit");
  if (what == "provider" && is_digit(name.back()))
    refuse("must not end in a digit, since D scripts put the process id there");
}

void check(const std::string& provider, std::vector<ProbeDeclaration>& probes) {
  if (probes.empty() || probes.size() > kMostProbes)
    throw std::invalid_argument("provider " + provider + " must have 1 to 4096 probes");
  std::set<std::string_view> names;
  for (ProbeDeclaration& probe : probes) {
    const std::string given = std::exchange(probe.name, wire::name_in_note(probe.name));
    check_name("probe", probe.name, given);
    if (!names.insert(probe.name).second)
      throw std::invalid_argument("probe " + given + " is declared twice");
    if (probe.types.size() > USDT_MAX_ARGUMENTS) {
      throw std::invalid_argument("probe " + given + " has " + std::to_string(probe.types.size()) +
                                  " arguments; the limit is 12");
    }
  }
}

// The loader takes a name that it has met for the library that it met, and a program that closes all its
// descriptors makes their numbers recur.
link_map* open_library(int descriptor) {
  std::string path(path_of(descriptor).view());
  while (void* earlier = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD)) {
    dlclose(earlier);
    path.insert(path.rfind('/'), "/.");
  }
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  link_map* map = nullptr;
  if (library == nullptr || dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&map)) != 0)
    throw std::runtime_error(std::string("cannot load the provider, which needs /proc: ") + dlerror());
  return map;
}

Probe probe_at(uint64_t load_bias, ProbeAddresses addresses, const std::string& provider,
               const ProbeDeclaration& declared) {
  uint16_t strings = 0;
  for (size_t i = 0; i < declared.types.size(); ++i) strings |= declared.types[i] == 's' ? 1U << i : 0;
  return {reinterpret_cast<const uint16_t*>(load_bias + addresses.semaphore),
          reinterpret_cast<void (*)(const uint64_t*)>(load_bias + addresses.site),
          static_cast<uint32_t>(declared.types.size()),
          strings,
          usdt_string_room(__builtin_popcount(strings)),
          wire::name_in_d(provider) + ':' + wire::name_in_d(declared.name)};
}

}  // namespace

const std::vector<Probe>& load_provider(const std::string& name, std::vector<ProbeDeclaration> probes) {
  const std::string provider = wire::name_in_note(name);
  check_name("provider", provider, name);
  check(name, probes);

  Registry& all = registry();
  const std::scoped_lock lock(all.mutex);
  if (const auto known = all.providers.find({provider, probes}); known != all.providers.end())
    return known->second.probes;

  Descriptor file(memfd_create((provider + wire::kProviderSuffix).c_str(), MFD_CLOEXEC | MFD_ALLOW_SEALING),
                  "make a memory file for the provider");
  const std::vector<ProbeAddresses> addresses = write_provider_image(file.get(), provider, probes);
  fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW);
  link_map* library = open_library(file.get());

  Provider& loaded = all.providers[{provider, probes}];
  loaded.descriptor = file.release();
  loaded.path = path_of(loaded.descriptor);
  library->l_name = const_cast<char*>(loaded.path.c_str());  // So that it can follow a fork.
  for (size_t i = 0; i < probes.size(); ++i)
    loaded.probes.push_back(probe_at(library->l_addr, addresses[i], provider, probes[i]));
  return loaded.probes;
}

}  // namespace stratrace::usdt
