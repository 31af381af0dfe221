#include "agent/usdt.h"

#include <algorithm>
#include <cstring>

#include "agent/inline_source.h"
#include "agent/ring.h"
#include "agent/stacks.h"
#include "wire/usdt.h"

namespace stratrace::agent {
namespace {

using wire::Kind;

static_assert(wire::id(wire::Hook::usdt) == USDT_HOOK);

struct Raised {
  std::atomic<uint64_t> address;  // 0 if the place is free.
  const void* module;
};

// Added to only while the loader's lock is held, or while no other thread runs.
constinit Raised raised[1 << 16]{};
constinit std::atomic<size_t> raised_count;

std::atomic<uint16_t>& semaphore_at(uint64_t address) {
  return *reinterpret_cast<std::atomic<uint16_t>*>(address);
}

void lower(Raised& entry) {
  if (const uint64_t address = entry.address.exchange(0)) --semaphore_at(address);
}

// Once the agent is off it no longer hears of unloading, so it touches only the module that has just called.
void lower_if_raised(uint64_t address) {
  for (size_t i = 0; i < raised_count && semaphore_at(address) != 0; ++i) {
    if (raised[i].address == address) lower(raised[i]);
  }
}

class Hit {
 public:
  Hit(const usdt_site& site, const AllRegisters& registers, HookFrame& frame)
      : site_(site), registers_(registers), frame_(frame) {}

  void report() {
    uint64_t words[USDT_MAX_ARGUMENTS + 1];
    const size_t count = read_arguments(words);
    if (site_.string_count == 0)
      return append_words(wire::header(Kind::native_point, site_.function, count), words);
    static_assert(USDT_STRING_BYTES + USDT_MAX_ARGUMENTS * sizeof(capture_header) <= wire::kMaxBytes);
    emit_filled(Kind::native_point, site_.function, {words, count},
                [&](std::span<char> room) { return copy_strings(words, room); });
  }

 private:
  [[nodiscard]] uint64_t value_of(uint8_t number) const {
    if (number < USDT_STACK_POINTER) return registers_.words[number];
    if (number == USDT_STACK_POINTER) return sys::word(frame_.stack_pointer());
    return number == USDT_SITE_ADDRESS ? frame_.hooked_address() - site_.lead : 0;
  }

  // Returns how many words that makes.
  size_t read_arguments(uint64_t* words) const {
    uint64_t unreadable = 0;
    for (size_t i = 0; i < site_.argument_count; ++i) {
      const usdt_operand& operand = site_.operands[i];
      const uint64_t place =
          value_of(operand.base) + value_of(operand.index) * operand.scale + operand.displacement;
      uint64_t bits = 0;
      if (operand.form == USDT_VALUE) {
        bits = place;
      } else if (operand.form == USDT_SAFE_MEMORY && operand.size == sizeof bits) {
        __builtin_memcpy(&bits, reinterpret_cast<const void*>(place), sizeof bits);
      } else if (operand.form == USDT_SAFE_MEMORY) {
        std::memcpy(&bits, reinterpret_cast<const void*>(place), operand.size);
      } else if (operand.form == USDT_UNKNOWN || read_safely(&bits, place, operand.size) != operand.size) {
        unreadable |= uint64_t{1} << i;
      }
      words[i] = usdt_extend(&operand, bits);
    }
    words[site_.argument_count] = unreadable;
    return site_.argument_count + (unreadable != 0 ? 1 : 0);
  }

  // Returns the size of the captures, or 0 if they do not fit.
  size_t copy_strings(const uint64_t* words, std::span<char> room) const {
    size_t used = 0;
    for (uint8_t i = 0; i < site_.argument_count; ++i) {
      if (site_.operands[i].string == USDT_NOT_A_STRING) continue;
      if (room.size() - used <= sizeof(capture_header)) return 0;
      char* const to = room.data() + used + sizeof(capture_header);
      const size_t most = std::min<size_t>(room.size() - used - sizeof(capture_header), site_.string_room);
      long size = 0;
      if (site_.operands[i].string == USDT_SAFE_STRING) {
        const char* from = reinterpret_cast<const char*>(words[i]);
        while (size + size_t{1} < most && (to[size] = from[size]) != '\0') ++size;
      } else if (site_.operands[i].string == USDT_STRING) {
        const Reading reading = read_available(to, words[i], most, true);
        size = reading.faulted ? -1 : static_cast<long>(reading.size) - 1;
      } else {
        if (most < site_.string_room) return 0;
        size = static_cast<long>(read_available(to, words[i], most, false).size);
        size -= size == 0 ? 1 : 0;
      }
      if (size + size_t{1} == most && most < site_.string_room) return 0;
      const capture_header header{i, size >= 0, static_cast<uint16_t>(std::max(size, 0L))};
      __builtin_memcpy(room.data() + used, &header, sizeof header);
      used += sizeof header + header.size;
    }
    return used;
  }

  const usdt_site& site_;
  const AllRegisters& registers_;
  HookFrame& frame_;
};

}  // namespace

void on_usdt(AllRegisters* registers) {
  HookFrame& frame = registers->frame;
  const auto& site =
      *reinterpret_cast<const usdt_site*>(frame.trampoline - (static_cast<uint32_t>(frame.request) >> 8));
  if (process.settings.usdt_stacks) report_stack_copy();
  if (reporting()) return Hit(site, *registers, frame).report();
  if (!process.on && site.semaphore != 0)
    lower_if_raised(frame.hooked_address() - site.lead + site.semaphore);
}

void raise_semaphores(const void* module, std::span<const uint64_t> addresses) {
  size_t place = 0;
  for (const uint64_t address : addresses) {
    while (place < raised_count && raised[place].address != 0) ++place;
    if (place == std::size(raised)) return;
    ++semaphore_at(address);
    raised[place].module = module;
    raised[place].address = address;
    raised_count = std::max<size_t>(raised_count, place + 1);
  }
}

void release_semaphores(const void* module, bool is_loaded) {
  for (Raised& entry : std::span(raised, raised_count)) {
    if (entry.module == module && is_loaded) lower(entry);
    if (entry.module == module) entry.address = 0;
  }
}

}  // namespace stratrace::agent
