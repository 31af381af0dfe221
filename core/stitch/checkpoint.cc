// Writing the stitcher's state as records, from which another stitcher can go on where this one has got to.
#include <set>

#include "stitch/stitcher.h"

namespace stratrace::stitch {

using recording::Record;
using wire::Kind;
using wire::Mark;

void Stitcher::keep_definition(const Record& record) {
  if (record.kind == Kind::watermark) return;
  const uint64_t image = record.kind == Kind::module ? record.word(0) : kEveryImage;
  definitions_[image].push({record.kind, record.id, 0, record.words, record.bytes});
}

class Stitcher::Checkpoint {
 public:
  Checkpoint(const Stitcher& stitcher, recording::BlockEncoder& out) : stitcher_(stitcher), out_(out) {}

  void write() {
    // Backwards, so that the plan comes first.
    for (auto image = stitcher_.definitions_.rbegin(); image != stitcher_.definitions_.rend(); ++image)
      put_all(image->second);
    for (const auto& [number, thread] : stitcher_.threads_) {
      out_.select(number);
      if (thread.process != nullptr) put_thread(thread);
    }
    // Those that have yet to pass a watermark.
    for (const auto& [number, thread] : stitcher_.threads_) {
      out_.select(number);
      put_all(thread.queue);
    }
  }

 private:
  void put(Kind kind, uint32_t id, std::initializer_list<uint64_t> words = {}, std::string_view bytes = {}) {
    out_.put(kind, id, stitcher_.time_, words, bytes);
  }

  void put_all(RecordQueue records) {
    for (; !records.empty(); records.pop()) {
      const Record record = records.front();
      out_.put(record.kind, record.id, record.time, record.words, record.bytes);
    }
  }

  void put_thread(const Thread& thread) {
    const Process& process = *thread.process;
    put(Kind::thread_start, 0, {thread.pid, thread.tid, 0});
    if (process.image) put(Kind::image, 0, {*process.image});
    const bool first = processes_.insert(&process).second;
    if (first) put(Kind::mark, wire::id(Mark::attached), {}, process.arguments);
    if (first && !process.lock.empty()) put(Kind::mark, wire::id(Mark::interpreter_lock), {}, process.lock);
    put_script_names(*thread.script_ids);
    put(Kind::stack, wire::id(wire::StackChange::signal_stack),
        {thread.signal_stack.start, thread.signal_stack.end});

    put(Kind::mark, wire::id(Mark::inferring), {1});
    put_frames(*thread.own_lane);
    if (first) put_shared_lanes(process);
    put(Kind::lane, wire::id(wire::LaneChange::switched), {thread.fiber});
    for (const auto& [end, context] : process.contexts) {
      if (context.lane == thread.lane) jump_to(context);
    }
    put(Kind::mark, wire::id(Mark::inferring), {0});
    if (!thread.wait) return;
    std::vector<uint64_t> stack;
    for (const Function* function : thread.wait->stack) stack.push_back(function->id);
    out_.put(Kind::mark, wire::id(thread.wait->mark), stitcher_.time_, stack);
  }

  void put_script_names(const ScriptIds& ids) {
    const auto [known, added] = script_ids_.try_emplace(&ids);
    ids_ = &known->second;
    for (uint32_t id = 0; added && id < ids.size(); ++id) {
      if (ids[id] == nullptr) continue;
      ids_->emplace(ids[id], id);
      put(Kind::script_name, id, {wire::id(ids[id]->layer), ids[id]->line},
          ids[id]->name + '\0' + ids[id]->file);
    }
  }

  void put_shared_lanes(const Process& process) {
    for (const auto& [key, lane] : process.fibers) {
      put(Kind::lane, wire::id(wire::LaneChange::switched), {key});
      put_frames(*lane);
    }
    for (const auto& [end, context] : process.contexts) {
      put(Kind::stack, wire::id(wire::StackChange::context_made), {context.stack.start, context.stack.end});
      jump_to(context);
      put_frames(*context.lane);
    }
  }

  // To the far end of its stack, which unwinds nothing.
  void jump_to(const Context& context) {
    put(Kind::stack, wire::id(wire::StackChange::jumped), {context.stack.start});
  }

  void put_frames(const Lane& lane) {
    for (const Frame& frame : lane.live_frames()) {
      const Function& function = *frame.function;
      if (function.layer == Layer::native)
        put(Kind::native_entry, function.id, {frame.position.address | wire::kTailCall});
      if (function.layer == Layer::syscall)
        put(Kind::syscall_entry, function.number, {frame.position.address});
      if (const auto id = ids_->find(&function); id != ids_->end()) put(Kind::script_entry, id->second);
    }
  }

  const Stitcher& stitcher_;
  recording::BlockEncoder& out_;
  std::set<const Process*> processes_;
  using IdsByFunction = std::unordered_map<const Function*, uint32_t>;
  std::map<const ScriptIds*, IdsByFunction> script_ids_;
  IdsByFunction* ids_ = nullptr;
};

void Stitcher::write_checkpoint(recording::BlockEncoder& out) const { Checkpoint(*this, out).write(); }

}  // namespace stratrace::stitch
