// The tracer's side of the arena (see wire/arena.h).
#pragma once

#include <linux/futex.h>

#include <chrono>
#include <vector>

#include "support/file.h"
#include "wire/arena.h"

namespace stratrace::collect {

class SharedArena {
 public:
  // The calling thread must live as long as this does: its death is what agents take for the tracer's.
  SharedArena();
  SharedArena(const SharedArena&) = delete;
  SharedArena& operator=(const SharedArena&) = delete;
  ~SharedArena();

  [[nodiscard]] int descriptor() const { return file_.descriptor(); }
  wire::Arena* operator->() const { return head_.as<wire::Arena>(); }
  const std::byte* ring(uint32_t slot);

  void wait_for_doorbell(std::chrono::microseconds timeout) const;
  void ring_doorbell() const;
  // Wakes the agents that are waiting for room.
  void end_round() const;
  // Tells every agent to turn itself off.
  void dismiss_agents() const;

 private:
  File file_;
  Mapping head_;
  std::vector<Mapping> rings_;
  robust_list_head robust_head_{};
  robust_list robust_entry_{};
  robust_list_head* glibc_robust_head_ = nullptr;
};

}  // namespace stratrace::collect
