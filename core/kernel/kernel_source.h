// Tells the kernel programs whom to trace, and reads their events.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "kernel/programs.h"
#include "support/file.h"
#include "wire/kernel_event.h"
#include "wire/usdt.h"

namespace stratrace::kernel {

class KernelSource {
 public:
  // Throws Error, with the cause and the cure, if the kernel refuses.
  KernelSource(uint64_t cookie, std::span<const syscall_rule> rules, const Wanted& wanted);
  KernelSource(const KernelSource&) = delete;
  KernelSource& operator=(const KernelSource&) = delete;

  // Traces this process, as FIRST_TASK, from its next exec, and its descendants.
  void follow(int pidfd);
  // The same from now on, under a number from new_task(). It does nothing if the process has exited.
  void follow_running(int pidfd, uint32_t task);
  uint32_t new_task() { return next_task_--; }
  [[nodiscard]] bool follows(int pidfd) const { return state_of(pidfd).task != 0; }
  // Known only if `running_threads` was wanted.
  [[nodiscard]] bool in_first_pid_namespace() const { return namespace_level_ == 0; }
  // Samples this thread and those that it goes on to make, if it has not exited. Throws Error if the kernel
  // refuses.
  void sample(int tid);
  void detach();
  [[nodiscard]] const Wanted& wanted() const { return wanted_; }
  [[nodiscard]] bool sees_major_faults() const { return !fault_counters_.empty(); }

  // That process's id in the first pid namespace; 0 until it has made a system call.
  [[nodiscard]] uint32_t global_id(int pidfd) const { return state_of(pidfd).global_id; }
  // The name of the kernel function at an address.
  [[nodiscard]] std::string name_of(uint64_t address) const;

  // A uprobe in one process alone, for as long as the result is kept. Null if the kernel refuses.
  std::shared_ptr<void> attach_uprobe(int pid, const File& module, uint64_t offset, uint32_t cookie);
  // The same for a USDT probe. The kernel raises its semaphore, unless that is at offset 0.
  std::shared_ptr<void> attach_usdt(int pid, const File& module, uint64_t offset, uint64_t semaphore_offset,
                                    const usdt_site& site);

  // A map that agents read; see `pressure` in the kernel programs.
  [[nodiscard]] int pressure_descriptor() const;

  [[nodiscard]] uint64_t end() const {
    return producer_.as<std::atomic<uint64_t>>()->load(std::memory_order_acquire);
  }

  // Hands over every event that had been begun when end() returned `end`.
  template <typename Handler>
  void drain(uint64_t end, Handler handler) {
    constexpr uint32_t kBusy = 1U << 31;
    constexpr size_t kHeaderSize = 8;
    if (end > mapped_size_ && mapped_size_ != KERNEL_BUFFER_SIZE) map_events(KERNEL_BUFFER_SIZE);
    auto& consumed = *consumer_.as<std::atomic<uint64_t>>();
    uint64_t position = consumed.load(std::memory_order_relaxed);
    while (position < end) {
      const char* record = data_ + position % KERNEL_BUFFER_SIZE;
      const uint32_t length =
          reinterpret_cast<const std::atomic<uint32_t>*>(record)->load(std::memory_order_acquire);
      if ((length & kBusy) != 0) continue;  // Another processor is filling it in.
      handler(*reinterpret_cast<const kernel_event*>(record + kHeaderSize));
      position += (kHeaderSize + length + 7) & ~uint64_t{7};
    }
    consumed.store(position, std::memory_order_release);
    pressure_.as<std::atomic<uint64_t>>()->store(0);
  }

 private:
  // The kernel maps every page at once, and a short run would spend longer on that than on its events.
  static constexpr size_t kFirstPart = 1 << 20;

  void map_events(size_t size);
  void watch_major_faults(const bpf_program* program);
  [[nodiscard]] traced_task state_of(int pidfd) const;

  Wanted wanted_;
  uint32_t namespace_level_ = 0;
  uint32_t next_task_ = ~uint32_t{0};  // The kernel programs count upwards.
  Programs programs_;
  std::vector<std::shared_ptr<void>> fault_counters_;
  std::map<std::string, uint32_t> usdt_cookies_;  // By the bytes of a usdt_site.
  std::mutex samplers_mutex_;                     // Processes are attached to on a thread of their own.
  std::vector<File> samplers_;
  Mapping consumer_;
  Mapping producer_;
  Mapping pressure_;
  const char* data_ = nullptr;
  size_t mapped_size_ = 0;
};

}  // namespace stratrace::kernel
