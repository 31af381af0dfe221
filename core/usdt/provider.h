// Providers that a program declares as it runs. Each is a shared object in a memory file, whose descriptor
// stays open because that is how other tracers read it.
#pragma once

#include <algorithm>
#include <cstring>
#include <string_view>
#include <utility>

#include "usdt/provider_image.h"
#include "wire/usdt.h"

namespace stratrace::usdt {

// Lasts as long as the process, so any thread may hold a pointer to it.
struct Probe {
  const volatile uint16_t* semaphore;
  void (*site)(const uint64_t* arguments);
  uint32_t argument_count;
  uint16_t strings;  // A bit for each argument.
  uint16_t string_room;
  std::string name;  // With its provider's, as D spells them.

  [[nodiscard]] bool enabled() const { return *semaphore != 0; }
  [[nodiscard]] bool is_string(size_t argument) const { return (strings >> argument & 1) != 0; }
};

// The probes, in the order given. The same declaration gives the same probes again. Throws
// std::invalid_argument if the declaration is wrong, and std::runtime_error if the system refuses.
const std::vector<Probe>& load_provider(const std::string& name, std::vector<ProbeDeclaration> probes);

// Copies a string for a tracer to read. That ends it with a NUL, and puts it on a page that is resident, as
// BPF programs need. Returns where the next one can go.
inline char* copy_string(char* to, std::string_view text, size_t room) {
  const size_t size = std::min(text.size(), room - 1);
  std::memcpy(to, text.data(), size);
  to[size] = '\0';
  return to + size + 1;
}

// One hit. It has no destructor, so an interpreter may longjmp over it.
class Firing {
 public:
  explicit Firing(const Probe& probe) : probe_(probe) {}

  void add(int64_t number) { words_[count_++] = number; }
  void add(std::string_view text) {
    words_[count_++] = reinterpret_cast<uint64_t>(free_);
    free_ = copy_string(free_, text, probe_.string_room);
  }
  void fire() const { probe_.site(words_); }

 private:
  const Probe& probe_;
  size_t count_ = 0;
  char* free_ = strings_;
  uint64_t words_[USDT_MAX_ARGUMENTS];
  char strings_[USDT_STRING_BYTES];
};

}  // namespace stratrace::usdt
