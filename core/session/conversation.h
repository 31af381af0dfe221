// The tracer's end of the control conversation (see wire/control.h), apart from its sockets.
#pragma once

#include <sys/types.h>

#include <functional>

#include "probes/planners.h"
#include "session/uprobes.h"

namespace stratrace::session {

// What all the conversations of a run share.
struct Control {
  wire::Settings settings{};
  probes::Goals goals;
  File agent;
  int arena = -1;
  int kernel_pressure = -1;
  std::function<void(std::array<uint64_t, 5> words, std::string bytes)> on_module;

  struct Image {
    wire::Gates gates;
    std::string program;  // The base name of its argv[0].
    std::string executable;
  };
  std::vector<Image> images;

  probes::Planners planners{goals};
  Uprobes uprobes;
};

struct Response {
  wire::Reply reply;
  std::string payload;
  std::vector<int> descriptors;
  File owned;  // Keeps one of the descriptors open until it is sent.
};

class Conversation {
 public:
  Conversation(Control& control, pid_t peer) : control_(control), peer_(peer) {}

  // Nothing if the peer breaks the protocol, which ends the conversation.
  std::optional<Response> answer(const wire::Request& request, std::string_view payload, File file);

 private:
  Response greet(const wire::Request& request, std::string_view arguments);
  std::optional<Response> hand_over_adapter(uint64_t number);

  Response meet_module(const wire::Request& request, std::string_view path, File file);
  std::shared_ptr<probes::ModulePlanner> planner_for(std::string_view path, wire::ModuleRole role);
  void note_missing_adapter() const;
  void take_resolved(std::span<const uint64_t> addresses);
  Response order_reserve();
  Response order_install(uint64_t trampolines);
  Response conclude(uint64_t error, std::span<const uint64_t> differing);
  Response give_up(std::string_view why);
  Response done();

  Control& control_;
  pid_t peer_;
  bool joined_ = false;

  // The module under discussion.
  const Control::Image* image() const { return &control_.images[image_]; }
  size_t image_ = 0;
  std::string path_;
  std::shared_ptr<const File> file_;
  std::shared_ptr<probes::ModulePlanner> planner_;
  uint64_t load_bias_ = 0;
  std::vector<probes::Candidate> resolved_;
  std::set<uint64_t> untouchable_;
  const probes::Plan* plan_ = nullptr;
  // IFUNCs whose code lies outside their own module, by loaded address, and the planners that own their
  // names.
  std::vector<probes::Candidate> strays_;
  std::vector<std::shared_ptr<probes::ModulePlanner>> stray_owners_;
};

}  // namespace stratrace::session
