// System calls by the file or socket that they concern, found by following each process's descriptors.
#pragma once

#include <map>
#include <unordered_map>

#include "report/stack.h"
#include "report/table.h"
#include "syscalls/table.h"

namespace stratrace::report {

class Files {
 public:
  void fork(uint32_t parent, uint32_t child) { processes_[child] = Descriptors(processes_[parent]); }
  void system_call(Stack beneath, const SystemCall& call, const stitch::Event& end, uint64_t duration);
  void add_table(Report& report) const;
  static void keep_sockets(Table& table);

 private:
  using Descriptors = std::map<int, std::string>;

  struct Use {
    uint64_t calls = 0;
    uint64_t failed = 0;
    uint64_t time = 0;
    uint64_t read = 0;
    uint64_t written = 0;
    std::map<const stitch::Function*, uint64_t> time_by_function;
  };

  static std::string subject_of(const syscalls::Syscall& syscall, const SystemCall& call,
                                const Descriptors& open);
  static void follow(const syscalls::Syscall& syscall, const SystemCall& call, const stitch::Event& end,
                     const std::string& subject, Descriptors& open);

  std::unordered_map<uint32_t, Descriptors> processes_;
  std::map<std::string, Use> uses_;
};

}  // namespace stratrace::report
