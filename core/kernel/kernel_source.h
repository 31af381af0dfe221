// Loads the kernel programs and reads their events.
#pragma once

#include <atomic>
#include <memory>
#include <span>

#include "support/file.h"
#include "wire/capture.h"
#include "wire/kernel_event.h"

struct tracepoints_bpf;

namespace stratrace::kernel {

class KernelSource {
 public:
  struct Wanted {
    bool syscalls;
    bool uprobes;
  };

  // Throws Error, with the cause and the cure, if the kernel refuses.
  KernelSource(uint64_t cookie, std::span<const syscall_rule> rules, Wanted wanted);
  KernelSource(const KernelSource&) = delete;
  KernelSource& operator=(const KernelSource&) = delete;
  ~KernelSource();

  // Traces this process, as FIRST_TASK, from its next exec on, and all its descendants.
  void follow(int pidfd);
  void detach();

  // A uprobe in one process alone, for as long as the result is kept. Null if the kernel refuses.
  std::shared_ptr<void> attach_uprobe(int pid, const File& module, uint64_t offset, uint32_t cookie);

  // A map that agents read; see `pressure` in the kernel programs.
  [[nodiscard]] int pressure_descriptor() const;

  // Hands over every event that was begun before this call.
  template <typename Handler>
  void drain(Handler handler) {
    constexpr uint32_t kBusy = 1U << 31;
    constexpr uint32_t kDiscarded = 1U << 30;
    constexpr size_t kHeaderSize = 8;
    auto& consumed = *consumer_.as<std::atomic<uint64_t>>();
    const uint64_t end = producer_.as<std::atomic<uint64_t>>()->load(std::memory_order_acquire);
    uint64_t position = consumed.load(std::memory_order_relaxed);
    while (position < end) {
      const char* record = data_ + position % KERNEL_BUFFER_SIZE;
      const uint32_t length =
          reinterpret_cast<const std::atomic<uint32_t>*>(record)->load(std::memory_order_acquire);
      if ((length & kBusy) != 0) continue;  // Another processor is filling it in.
      if ((length & kDiscarded) == 0) handler(*reinterpret_cast<const kernel_event*>(record + kHeaderSize));
      position += (kHeaderSize + (length & ~kDiscarded) + 7) & ~uint64_t{7};
    }
    consumed.store(position, std::memory_order_release);
    pressure_.as<std::atomic<uint64_t>>()->store(0);
  }

 private:
  struct Destroyer {
    void operator()(tracepoints_bpf* programs) const;
  };

  std::unique_ptr<tracepoints_bpf, Destroyer> programs_;
  SharedMapping consumer_;
  SharedMapping producer_;
  SharedMapping pressure_;
  const char* data_ = nullptr;
};

}  // namespace stratrace::kernel
