#include "agent/inline_source.h"

#include <sys/uio.h>

#include <algorithm>
#include <cstring>

#include "agent/ring.h"
#include "agent/stacks.h"

namespace stratrace::agent {
namespace {

using wire::Kind;
using Arguments = Registers::Arguments;

constexpr syscall_rule kUnknownCall{6, 0, {}};

const syscall_rule& rule_for(long number) {
  const bool known = number >= 0 && number < SYSCALL_RULE_COUNT;
  return known ? process.settings.syscall_rules[number] : kUnknownCall;
}

constexpr long kUnreadable = -1;
constexpr long kTooLong = -2;  // For the room.

long read_capture(std::span<char> room, const capture_rule& rule, const Arguments& arguments,
                  uint64_t result) {
  const uint64_t argument = arguments.words[rule.argument];
  if (rule.shape == CAPTURE_STRING) {
    const size_t most = std::min<size_t>(room.size(), CAPTURE_MAX_SIZE);
    const Reading reading = read_available(room.data(), argument, most, true);
    if (reading.size == most && most < CAPTURE_MAX_SIZE) return kTooLong;
    return reading.faulted ? kUnreadable : static_cast<long>(reading.size) - 1;
  }
  const auto read_or_zero = [](void* into, uint32_t size, __u64 from) {
    if (read_safely(into, from, size) != size) std::memset(into, 0, size);
  };
  const capture_span span = locate_capture(
      rule, argument, rule.argument < 5 ? arguments.words[rule.argument + 1] : 0, result, read_or_zero);
  if (span.size > room.size()) return kTooLong;
  if (rule.shape == CAPTURE_AVAILABLE) {
    const Reading reading = read_available(room.data(), argument, span.size, false);
    return reading.faulted && reading.size == 0 ? kUnreadable : static_cast<long>(reading.size);
  }
  return read_safely(room.data(), span.address, span.size) == span.size ? static_cast<long>(span.size)
                                                                        : kUnreadable;
}

// `captured` says whether any capture may be taken at this end of the call.
void report(Kind kind, long number, const Arguments& arguments, std::span<const uint64_t> words,
            bool captured) {
  const uint32_t id = std::min<uint32_t>(number, SYSCALL_32_BIT - 1);
  const auto wanted = [&](const capture_rule& rule) {
    return captured && rule.shape != CAPTURE_NOTHING &&
           (rule.at_return != 0) == (kind == Kind::syscall_return) && arguments.words[rule.argument] != 0;
  };
  const auto& captures = rule_for(number).captures;
  if (std::none_of(std::begin(captures), std::end(captures), wanted)) {
    return append_words(wire::header(kind, id, words.size()), words.data());
  }
  static_assert(CAPTURES_PER_CALL * (sizeof(capture_header) + CAPTURE_MAX_SIZE) <= wire::kMaxBytes);
  emit_filled(kind, id, words, [&](std::span<char> room) -> size_t {
    size_t used = 0;
    for (const capture_rule& rule : captures) {
      if (!wanted(rule)) continue;
      const size_t start = used + sizeof(capture_header);
      const long size =
          start > room.size() ? kTooLong : read_capture(room.subspan(start), rule, arguments, words[0]);
      if (size == kTooLong) return 0;
      const capture_header header{rule.argument, size >= 0, static_cast<uint16_t>(std::max(size, 0L))};
      __builtin_memcpy(room.data() + used, &header, sizeof header);
      used = start + header.size;
    }
    return used;
  });
}

}  // namespace

void report_syscall_entry(long number, const Arguments& arguments, uint64_t stack_pointer) {
  const syscall_rule& rule = rule_for(number);
  if (rule.copy_stack != 0) report_stack_copy();
  const auto& [a] = arguments;
  const uint64_t words[] = {stack_pointer, a[0], a[1], a[2], a[3], a[4], a[5]};
  report(Kind::syscall_entry, number, arguments, {words, size_t{1} + rule.argument_count}, true);
}

void report_syscall_return(long number, const Arguments& arguments, long result) {
  if (!process.settings.inline_syscalls || !reporting()) return;
  const uint64_t words[] = {static_cast<uint64_t>(result)};
  report(Kind::syscall_return, number, arguments, words, !sys::failed(result));
}

// Most strings are short, so they are read a little at a time.
Reading read_available(char* to, uint64_t from, size_t size, bool is_string) {
  for (size_t done = 0; done < size;) {
    const size_t step =
        std::min({is_string ? 256 : size, wire::kPageSize - (from + done) % wire::kPageSize, size - done});
    if (read_safely(to + done, from + done, step) != step) return {done, true};
    if (const void* end = is_string ? std::memchr(to + done, 0, step) : nullptr)
      return {static_cast<size_t>(static_cast<const char*>(end) - to + 1), false};
    done += step;
  }
  return {size, false};
}

size_t read_safely(void* to, uint64_t from, size_t size) {
  const iovec local{to, size};
  const iovec remote{reinterpret_cast<void*>(from), size};
  const long tid = thread_writer->slot != nullptr ? thread_writer->tid : sys::own(SYS_gettid);
  return std::max(sys::own(SYS_process_vm_readv, tid, &local, 1, &remote, 1, 0), 0L);
}

}  // namespace stratrace::agent
