// Perfetto's trace.proto: a track for each process, and under it one for each lane. Calls and waits are
// slices, and other marks are instants.
#include <protozero/pbf_writer.hpp>
#include <unordered_set>

#include "exports/formats.h"
#include "report/table.h"
#include "support/text.h"
#include "views/lane_stacks.h"
#include "views/text_output.h"
#include "views/values.h"

namespace stratrace::exports {
namespace {

using protozero::pbf_writer;
using stitch::Event;
using stitch::EventType;

// The schema's field numbers and constants.
constexpr uint32_t kTracePacket = 1;
struct TracePacket {
  enum : uint8_t {
    timestamp = 8,
    trusted_packet_sequence_id = 10,
    track_event = 11,
    interned_data = 12,
    sequence_flags = 13,
    track_descriptor = 60,
  };
  enum Flags : uint8_t { kIncrementalStateCleared = 1, kNeedsIncrementalState = 2 };
};
struct TrackDescriptor {
  enum : uint8_t { uuid = 1, name = 2, process = 3, parent_uuid = 5 };
};
struct ProcessDescriptor {
  enum : uint8_t { pid = 1, process_name = 6 };
};
struct TrackEvent {
  enum : uint8_t { category_iids = 3, debug_annotations = 4, type = 9, name_iid = 10, track_uuid = 11 };
  enum Type : uint8_t { kSliceBegin = 1, kSliceEnd = 2, kInstant = 3 };
};
struct DebugAnnotation {
  enum : uint8_t { string_value = 6, name = 10 };
};
struct InternedData {
  enum Table : uint8_t { event_categories = 1, event_names = 2 };
  enum : uint8_t { iid = 1, name = 2 };
};

// Lanes' tracks have the lanes' own numbers.
uint64_t track_of_process(uint32_t pid) { return uint64_t{1} << 48 | pid; }

class Perfetto final : public stitch::EventSink {
 public:
  explicit Perfetto(File file) : file_(std::move(file)) {
    packet().add_uint32(TracePacket::sequence_flags, TracePacket::kIncrementalStateCleared);
  }

  void forked(uint32_t parent_pid, uint32_t child_pid) override {
    commands_[child_pid] = commands_[parent_pid];
  }

  void event(const Event& event) override {
    if (event.type == EventType::exec)
      commands_[event.pid] = printable(fmt::format("{}", fmt::join(split(event.text, '\0'), " ")));
    if (event.lane >= described_.size() || !described_[event.lane]) describe_lane(event);
    notes_.clear();
    switch (event.type) {
      case EventType::entry: enter(event); break;
      case EventType::end: leave(event); break;
      case EventType::point:
        if (event.function->is_usdt)
          notes_.emplace_back("arguments", views::listed(views::arguments_of(event)));
        write(event, event.time, TrackEvent::kInstant, label_of(*event.function));
        break;
      case EventType::kernel_mark: mark(event); break;
      case EventType::exec:
        notes_.emplace_back("command", commands_[event.pid]);
        write(event, event.time, TrackEvent::kInstant, intern("kernel", "exec"));
        break;
      case EventType::lost:
        notes_.emplace_back("count", fmt::to_string(event.count));
        write(event, event.time, TrackEvent::kInstant, intern("stratrace", "events lost"));
        break;
      default: break;
    }
    if (buffer_.size() > 1 << 16) finish();
  }

  void finish() override {
    file_.write(buffer_);
    buffer_.clear();
  }

 private:
  struct Label {
    uint64_t category = 0;
    uint64_t name = 0;
  };

  pbf_writer packet() {
    pbf_writer packet(trace_, kTracePacket);
    packet.add_uint32(TracePacket::trusted_packet_sequence_id, 1);
    return packet;
  }

  uint64_t intern(InternedData::Table table, std::string_view text) {
    const auto [entry, added] = interned_.try_emplace({table, printable(text)}, interned_.size() + 1);
    if (!added) return entry->second;
    pbf_writer outer = packet();
    outer.add_uint32(TracePacket::sequence_flags, TracePacket::kNeedsIncrementalState);
    pbf_writer data(outer, TracePacket::interned_data);
    pbf_writer item(data, table);
    item.add_uint64(InternedData::iid, entry->second);
    item.add_string(InternedData::name, entry->first.second);
    return entry->second;
  }

  Label intern(std::string_view category, std::string_view name) {
    return {intern(InternedData::event_categories, category), intern(InternedData::event_names, name)};
  }

  Label label_of(const stitch::Function& function) {
    return labels_.get(function, [&](auto&) { return intern(report::layer_text(&function), function.name); });
  }

  void describe_lane(const Event& event) {
    described_.resize(std::max(described_.size(), event.lane + 1));
    described_[event.lane] = true;
    // A later descriptor renames the process, as an exec does.
    if (processes_.insert(event.pid).second || event.type == EventType::exec) {
      pbf_writer outer = packet();
      pbf_writer track(outer, TracePacket::track_descriptor);
      track.add_uint64(TrackDescriptor::uuid, track_of_process(event.pid));
      pbf_writer process(track, TrackDescriptor::process);
      process.add_uint32(ProcessDescriptor::pid, event.pid);
      process.add_string(ProcessDescriptor::process_name, commands_[event.pid]);
    }
    pbf_writer outer = packet();
    pbf_writer track(outer, TracePacket::track_descriptor);
    track.add_uint64(TrackDescriptor::uuid, event.lane);
    track.add_uint64(TrackDescriptor::parent_uuid, track_of_process(event.pid));
    track.add_string(TrackDescriptor::name, fmt::format("thread {}, lane {}", event.tid, event.lane));
  }

  void enter(const Event& event) {
    const stitch::Function& function = *event.function;
    if (!event.inferred && (function.layer == wire::Layer::syscall || !function.signature.empty()))
      notes_.emplace_back("arguments", views::listed(views::arguments_of(event)));
    if (!event.text.empty()) notes_.emplace_back("task", printable(event.text));
    if (event.inferred) notes_.emplace_back("entry", "inferred");
    write(event, event.time, TrackEvent::kSliceBegin, label_of(function));
  }

  void leave(const Event& event) {
    constexpr size_t kEquals = std::string_view(" = ").size();
    if (const std::string result = views::text_of(views::result_of(event)); !result.empty())
      notes_.emplace_back("result", result.substr(kEquals));
    if (event.end != wire::End::returned) notes_.emplace_back("end", views::name_of(event.end));
    write(event, event.time, TrackEvent::kSliceEnd, {0, 0});
  }

  void mark(const Event& event) {
    const views::MarkDetails details = views::details_of(event);
    const Label label = intern("kernel", details.name);
    if (!views::is_wait(event)) {
      notes_.emplace_back("details", details.text);
      return write(event, event.time, TrackEvent::kInstant, label);
    }
    std::string stack;
    for (const stitch::Function* function : *event.kernel_stack)
      stack += (stack.empty() ? "" : " < ") + printable(function->name);
    write(event, event.time - event.duration, TrackEvent::kSliceBegin, label);
    if (!stack.empty()) notes_.emplace_back("stack", stack);
    write(event, event.time, TrackEvent::kSliceEnd, {0, 0});
  }

  void write(const Event& event, uint64_t time, TrackEvent::Type type, Label label) {
    pbf_writer outer = packet();
    outer.add_uint64(TracePacket::timestamp, time);
    if (label.name != 0) outer.add_uint32(TracePacket::sequence_flags, TracePacket::kNeedsIncrementalState);
    pbf_writer message(outer, TracePacket::track_event);
    message.add_enum(TrackEvent::type, type);
    message.add_uint64(TrackEvent::track_uuid, event.lane);
    if (label.name != 0) {
      message.add_uint64(TrackEvent::category_iids, label.category);
      message.add_uint64(TrackEvent::name_iid, label.name);
    }
    for (const auto& [name, text] : notes_) {
      pbf_writer note(message, TrackEvent::debug_annotations);
      note.add_string(DebugAnnotation::name, name);
      note.add_string(DebugAnnotation::string_value, text);
    }
  }

  File file_;
  std::string buffer_;
  pbf_writer trace_{buffer_};
  std::map<std::pair<InternedData::Table, std::string>, uint64_t> interned_;
  views::PerFunction<Label> labels_;
  std::vector<bool> described_;  // By lane.
  std::unordered_set<uint32_t> processes_;
  std::unordered_map<uint32_t, std::string> commands_;
  std::vector<std::pair<const char*, std::string>> notes_;  // Of the event being written.
};

}  // namespace

std::unique_ptr<stitch::EventSink> make_perfetto(File file, const Source& /*source*/) {
  return std::make_unique<Perfetto>(std::move(file));
}

}  // namespace stratrace::exports
