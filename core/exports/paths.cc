#include "exports/paths.h"

#include "report/table.h"
#include "support/text.h"

namespace stratrace::exports {

using stitch::EventType;

CallTree::Id Paths::program_named(std::string_view name) {
  stitch::Function& function = names_[std::string(name)];
  function.name = name;
  return tree_.child(CallTree::kRoot, function);
}

void Paths::event(const stitch::Event& event) {
  if (!lanes_.is_current(event) || event.type == EventType::exec) [[unlikely]] {
    CallTree::Id& program = programs_[event.pid];
    if (event.type == EventType::exec)
      program = program_named(base_name(event.text.substr(0, event.text.find('\0'))));
    program_ = program != CallTree::kRoot ? program : program_named("[program]");
  }
  duration_ = event.time;
  const auto [lane, elapsed] = lanes_.advance(event);
  const CallTree::Id top = lane.frames.empty() ? program_ : lane.frames.back();
  if (top_level_ || !lane.frames.empty()) tree_.spend(top, elapsed, event);
  if (event.type == EventType::entry) lane.frames.push_back(tree_.enter(top, event));
  if (event.type == EventType::end) lane.frames.pop_back();
}

std::string Paths::label_of(const CallTree::Node& node) {
  const stitch::Function& function = *node.function;
  const bool placed =
      !function.module.empty() || (function.layer > wire::Layer::native && !CallTree::is_wait(node));
  return printable(placed ? report::layer_text(&function) + "`" + function.name : function.name);
}

}  // namespace stratrace::exports
