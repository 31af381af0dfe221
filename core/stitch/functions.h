// The functions that a recording names, and the ids by which its records refer to them.
#pragma once

#include <deque>
#include <memory>
#include <unordered_map>
#include <vector>

#include "recording/block.h"
#include "stitch/event.h"

namespace stratrace::stitch {

// One image's script functions by id. Forked children share their parent's.
using ScriptIds = std::vector<const Function*>;

class Functions {
 public:
  Functions();

  void define_native(const recording::Record& record);
  void define_kernel(const recording::Record& record);
  void define_script(const recording::Record& record, ScriptIds& ids);

  // An id that was never defined gives a function named "?".
  [[nodiscard]] const Function& native(uint32_t id) const { return look_up(native_, id, *unknown_native_); }
  [[nodiscard]] const Function& script(const ScriptIds& ids, uint32_t id) const {
    return look_up(ids, id, *unknown_script_);
  }
  [[nodiscard]] const Function& kernel(uint64_t id) const { return look_up(kernel_, id, *unknown_kernel_); }
  const Function& syscall(uint32_t number);
  const Function& span(Layer layer, std::string_view name);

  // Lives for as long as someone holds it.
  std::shared_ptr<ScriptIds> ids_of_image(uint64_t image);

 private:
  static const Function& look_up(const std::vector<const Function*>& table, uint64_t id,
                                 const Function& unknown) {
    return id < table.size() && table[id] != nullptr ? *table[id] : unknown;
  }
  Function& add(Layer layer, std::string_view name);

  std::deque<Function> all_;
  const Function* unknown_native_;
  const Function* unknown_script_;
  const Function* unknown_kernel_;
  std::vector<const Function*> native_;
  std::vector<const Function*> kernel_;
  std::vector<const Function*> syscalls_;
  // Processes that run the same code share its Functions.
  std::unordered_map<std::string, const Function*> scripts_;
  std::map<std::pair<Layer, std::string_view>, const Function*> spans_;
  std::unordered_map<uint64_t, std::weak_ptr<ScriptIds>> images_;
};

}  // namespace stratrace::stitch
