// The collector's handling of the records that agents write. This is its hot path.
#include "collect/collector.h"
#include "collect/unseen.h"

namespace stratrace::collect {

namespace {

using wire::Kind;

constexpr uint32_t bit(Kind kind) { return 1U << wire::id(kind); }

}  // namespace

// Each call returns false for a record that no agent writes.
class Collector::RingHandler {
 public:
  RingHandler(Collector& collector, Thread& thread)
      : collector_(collector),
        thread_(thread),
        time_(std::max(thread.time, collector.watermark_)),
        ceiling_(collector.ceiling_) {}
  RingHandler(const RingHandler&) = delete;
  RingHandler& operator=(const RingHandler&) = delete;
  ~RingHandler() { settle(); }

  [[gnu::always_inline]] bool operator()(uint32_t header, int64_t time, const uint64_t* words) {
    constexpr uint32_t kCommon = bit(Kind::script_entry) | bit(Kind::script_end) | bit(Kind::native_return) |
                                 bit(Kind::syscall_entry) | bit(Kind::syscall_return);
    const Kind kind = wire::kind_of(header);
    const uint32_t id = wire::id_of(header);
    const std::vector<uint8_t>& defined = collector_.native_defined_;
    const bool common =
        kind == Kind::native_entry ? id < defined.size() && defined[id] != 0 : (kCommon & bit(kind)) != 0;
    if (!common || time > ceiling_) [[unlikely]]
      return (*this)(header, time, {words, wire::count_of(header)}, {});
    time_ = std::max(time_, time);
    collector_.out_.put(header, time_, words);
    return true;
  }

  [[gnu::noinline]] bool operator()(uint32_t header, int64_t time, std::span<const uint64_t> words,
                                    std::string_view bytes) {
    // A time in the future would hold up the reader for ever.
    if (time > ceiling_) ceiling_ = collector_.ceiling_ = collector_.sources_.clock.now() + kSlack;
    time_ = std::max(time_, std::min(time, ceiling_));
    settle();
    const Kind kind = wire::kind_of(header);
    const uint32_t id = wire::id_of(header);
    const uint64_t first_word = words.empty() ? 0 : words[0];
    switch (kind) {
      case Kind::forked:
        if (first_word != 0) collector_.know_process(first_word);
        return true;
      case Kind::unseen:
        note_unseen(collector_.notes_, static_cast<wire::Unseen>(id), std::string(bytes));
        return true;
      case Kind::lost:
        if (const auto cause = static_cast<wire::Loss>(id);
            cause == wire::Loss::ring_full || cause == wire::Loss::ring_overrun) {
          collector_.report_drops(thread_, cause, first_word, time_);
        } else {
          collector_.put_loss(thread_, cause, first_word, time_);
        }
        return true;
      case Kind::native_entry:
      case Kind::native_point:
        if (!collector_.define_native(id, time_)) return false;
        break;
      case Kind::exec: break;
      default:
        if (kind < Kind::script_entry || kind > Kind::lost) return false;
    }
    collector_.put(thread_, kind, id, time_, words, bytes);
    return true;
  }

 private:
  static constexpr int64_t kSlack = 1'000'000;

  void settle() {
    thread_.time = time_;
    collector_.newest_ = std::max(collector_.newest_, time_);
  }

  Collector& collector_;
  Thread& thread_;
  int64_t time_;
  int64_t ceiling_;
};

void Collector::read_ring(Thread& thread, uint64_t end, int64_t latest) {
  if (thread.ring->is_at(end)) return;
  collected_ = true;
  out_.select(thread.number);
  const uint64_t garbage =
      thread.ring->read(end, latest, sources_.clock.agent_line(), RingHandler(*this, thread));
  if (garbage != 0) put_loss(thread, wire::Loss::ring_damaged, garbage / sizeof(uint64_t), 0);
}

// A recording names only the functions that were called.
bool Collector::define_native(uint32_t id, int64_t time) {
  if (id < native_defined_.size() && native_defined_[id] != 0) return true;
  const auto definition = sources_.functions.find(id);
  if (!definition) return false;
  native_defined_.resize(std::max<size_t>(native_defined_.size(), id + 1));
  native_defined_[id] = 1;
  out_.put(Kind::native_name, id, time, {&definition->first, 1}, definition->second);
  return true;
}

}  // namespace stratrace::collect
