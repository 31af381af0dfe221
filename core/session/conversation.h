// The tracer's end of the control conversation (see wire/control.h), apart from its sockets.
#pragma once

#include <sys/types.h>

#include <functional>
#include <mutex>

#include "attach/staging.h"
#include "probes/planners.h"
#include "session/uprobes.h"

namespace stratrace::session {

struct Control;

// A running process whose threads are all stopped while its agent introduces the modules.
struct Arrival {
  Arrival(const attach::Process& process, const attach::Survey& its_survey)
      : pid(process.pid()), survey(its_survey), staging(process, its_survey) {}

  // Makes it known to the conversations.
  class Announcement {
   public:
    Announcement(Control& control, Arrival* arrival) : control_(control) { set(arrival); }
    Announcement(const Announcement&) = delete;
    Announcement& operator=(const Announcement&) = delete;
    ~Announcement() { set(nullptr); }

   private:
    void set(Arrival* arrival);
    Control& control_;
  };

  // Plans that would take too long to make during the pause.
  using Unplanned = std::pair<std::shared_ptr<probes::ModulePlanner>, probes::ModulePlanner::Particulars>;

  pid_t pid;
  const attach::Survey& survey;
  attach::Staging staging;
  std::vector<Unplanned> unplanned;
};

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
  Arrival* arrival = nullptr;
  // Guards all of this, and what the planners use, once there is an attacher's thread.
  std::mutex mutex;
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
  [[nodiscard]] Arrival* arrival() const {
    return control_.arrival != nullptr && control_.arrival->pid == peer_ ? control_.arrival : nullptr;
  }
  const attach::SurveyedModule& take_surveyed(uint64_t dynamic_section);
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
  patcher::Placement placement_;
  probes::ModulePlanner::Particulars particulars_;
  attach::StagedModule staged_{};
  const probes::Plan* plan_ = nullptr;
  std::vector<wire::Diversion> diversions_;
  // IFUNCs whose code lies outside their own module, by loaded address, and the planners that own their
  // names.
  std::vector<probes::Candidate> strays_;
  std::vector<std::shared_ptr<probes::ModulePlanner>> stray_owners_;
};

}  // namespace stratrace::session
