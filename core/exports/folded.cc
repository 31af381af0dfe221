// The formats that are lines of text. A folded line is a stack, outermost first, and its self time.
#include <algorithm>

#include "exports/formats.h"
#include "exports/paths.h"
#include "views/jsonl.h"

namespace stratrace::exports {
namespace {

class Folded final : public Paths {
 public:
  Folded(File file, bool top_level) : Paths(top_level), out_(std::move(file)) {}

  void finish() override {
    write_children(CallTree::kRoot);
    out_.flush();
  }

 private:
  void write_children(CallTree::Id parent) {
    const std::vector<CallTree::Node>& nodes = tree_.nodes();
    const size_t length = stack_.size();
    for (CallTree::Id id = nodes[parent].first_child; id != CallTree::kRoot; id = nodes[id].next_sibling) {
      std::string label = label_of(nodes[id]);
      std::replace(label.begin(), label.end(), ';', ':');  // The format has no escapes.
      stack_ += (parent == CallTree::kRoot ? "" : ";") + label;
      if (nodes[id].self != 0)
        fmt::format_to(fmt::appender(out_.buffer()), "{} {}\n", stack_, nodes[id].self);
      out_.flush_if_full();
      write_children(id);
      stack_.resize(length);
    }
  }

  views::TextOutput out_;
  std::string stack_;
};

}  // namespace

std::unique_ptr<stitch::EventSink> make_folded(File file, const Source& source) {
  return std::make_unique<Folded>(std::move(file), source.top_level);
}

std::unique_ptr<stitch::EventSink> make_jsonl(File file, const Source& /*source*/) {
  return std::make_unique<views::JsonLines>(std::move(file));
}

}  // namespace stratrace::exports
