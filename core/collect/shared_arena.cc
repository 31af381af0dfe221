#include "collect/shared_arena.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>

#include "support/error.h"

namespace stratrace::collect {
namespace {

void wake_all(std::atomic<uint32_t>& word) { syscall(SYS_futex, &word, FUTEX_WAKE, INT_MAX); }

}  // namespace

SharedArena::SharedArena() : file_(File::in_memory("stratrace")) {
  checked(ftruncate(descriptor(), wire::kArenaSize),
          "size the memory shared with the program (is `ulimit -f` set?)");
  // Otherwise a traced process could shrink the file, and crash everyone else who has it mapped.
  checked(fcntl(descriptor(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL), "seal shared memory");
  head_ = Mapping(descriptor(), 0, wire::kArenaHeadSize, PROT_READ | PROT_WRITE);

  // A pthread mutex would keep its list pointers in the shared memory, where the target could change them.
  std::atomic<uint32_t>& word = (*this)->tracer;
  word = gettid();
  robust_head_.list.next = &robust_entry_;
  robust_entry_.next = &robust_head_.list;
  robust_head_.futex_offset = reinterpret_cast<char*>(&word) - reinterpret_cast<char*>(&robust_entry_);
  size_t size = 0;
  syscall(SYS_get_robust_list, 0, &glibc_robust_head_, &size);
  checked(syscall(SYS_set_robust_list, &robust_head_, sizeof robust_head_), "register a robust futex");
}

SharedArena::~SharedArena() {
  dismiss_agents();
  syscall(SYS_set_robust_list, glibc_robust_head_, sizeof robust_head_);
}

const std::byte* SharedArena::ring(uint32_t slot) {
  if (slot >= rings_.size()) rings_.resize(slot + 1);
  if (!rings_[slot]) {
    rings_[slot] =
        Mapping(descriptor(), wire::ring_offset(slot), wire::ring_size(slot) + wire::kSpillSize, PROT_READ);
  }
  return rings_[slot].as<std::byte>();
}

void SharedArena::wait_for_doorbell(std::chrono::microseconds timeout) const {
  const timespec limit{0, std::chrono::nanoseconds(timeout).count()};
  syscall(SYS_futex, &(*this)->doorbell, FUTEX_WAIT, 0, &limit);
  (*this)->doorbell = 0;
}

void SharedArena::ring_doorbell() const {
  (*this)->doorbell = 1;
  wake_all((*this)->doorbell);
}

void SharedArena::end_round() const {
  ++(*this)->rounds;
  if ((*this)->waiting.exchange(0) != 0) wake_all((*this)->rounds);
}

void SharedArena::dismiss_agents() const {
  (*this)->tracer = 0;
  end_round();
}

}  // namespace stratrace::collect
