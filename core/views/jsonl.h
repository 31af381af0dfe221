// `export --format jsonl`: every event, one object a line.
#pragma once

#include "stitch/event.h"
#include "views/text_output.h"

namespace stratrace::views {

// In ASCII, so that it is harmless on a terminal. JSON cannot hold bytes that are not UTF-8, so a string with
// any is written as the flow trace shows it.
std::string json_string(std::string_view bytes);

class JsonLines : public stitch::EventSink {
 public:
  explicit JsonLines(File file) : out_(std::move(file)) {}

  void event(const stitch::Event& event) override;
  void finish() override { out_.flush(); }

 private:
  struct Fields {
    std::string always;
    std::string at_entry;
  };

  static Fields fields_for(const stitch::Function& function);

  TextOutput out_;
  PerFunction<Fields> fields_;
};

}  // namespace stratrace::views
