// An event that outlives the call that handed it over.
#pragma once

#include "stitch/event.h"

namespace stratrace::views {

class HeldEvent {
 public:
  // Reuses the memory of the one it held before. An origin is not kept.
  void hold(const stitch::Event& event) {
    event_ = event;
    event_.origin = nullptr;
    if (!event.arguments.empty()) arguments_.assign(event.arguments.begin(), event.arguments.end());
    if (!event.captures.empty()) captures_ = event.captures;
    if (!event.text.empty()) text_ = event.text;
    if (event.kernel_stack != nullptr) kernel_stack_ = *event.kernel_stack;
  }

  // Good until this moves.
  stitch::Event& get() {
    event_.arguments = {arguments_.data(), event_.arguments.size()};
    event_.captures = {captures_.data(), event_.captures.size()};
    event_.text = {text_.data(), event_.text.size()};
    if (event_.kernel_stack != nullptr) event_.kernel_stack = &kernel_stack_;
    return event_;
  }

 private:
  stitch::Event event_{};
  std::vector<uint64_t> arguments_;
  std::string captures_;
  std::string text_;
  std::vector<const stitch::Function*> kernel_stack_;
};

}  // namespace stratrace::views
