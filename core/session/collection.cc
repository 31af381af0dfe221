#include "session/collection.h"

#include <csignal>

#include "recording/recording_file.h"

namespace stratrace::session {

using namespace std::chrono_literals;
using wire::Kind;

Collection::Collection(collect::Collector& collector, recording::BlockEncoder& encoder,
                       const collect::SharedArena& arena, const Output& output, Notes& notes, Hooks hooks)
    : collector_(collector),
      encoder_(encoder),
      arena_(arena),
      output_(output),
      notes_(notes),
      hooks_(std::move(hooks)),
      thread_([this](const std::stop_token& abandoned) { run(abandoned); }) {}

void Collection::stop(const char* reason) {
  const char* none = nullptr;
  stop_reason_.compare_exchange_strong(none, reason);
  arena_.ring_doorbell();
}

void Collection::ask() {
  asked_ = true;
  arena_.ring_doorbell();
}

void Collection::run(const std::stop_token& abandoned) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  try {
    try {
      collect_rounds(abandoned);
    } catch (const recording::SizeLimitReached&) {
      stop_reason_ = "--max-size was reached";
    }
    hooks_.dismiss();
    if (const char* reason = stop_reason_; reason != nullptr && *reason != '\0')
      notes_.add(fmt::format("tracing stopped early: {}", reason));
    collector_.sum_up();
    hooks_.add_notes(abandoned);
    close_output();
  } catch (const OutputClosed&) {
    hooks_.dismiss();
  } catch (const std::exception& error) {
    hooks_.dismiss();
    output_.say(fmt::format("{}; tracing has stopped, and the program runs on", error.what()));
  }
  hooks_.finished();
}

void Collection::collect_rounds(const std::stop_token& abandoned) {
  // A recording is written out this often, so that little is lost if the tracer is killed.
  constexpr auto kFlushInterval = 200ms;
  auto last_flush = std::chrono::steady_clock::now();
  for (bool last = false; !last;) {
    last = stop_reason_ != nullptr || abandoned.stop_requested();
    const bool asked = asked_.exchange(false);
    const bool busy = collector_.round(output_.live);
    if (collector_.tree_has_exited()) {
      stop_reason_ = nullptr;
      last = true;
    }
    if (last) collector_.finish();
    const auto now = std::chrono::steady_clock::now();
    if (output_.live || last || asked || now - last_flush > kFlushInterval) {
      encoder_.flush();
      last_flush = now;
      if (output_.flushed) output_.flushed(collector_.settled_time(), asked);
    }
    last |= output_.has_enough && output_.has_enough();
    if (!last) arena_.wait_for_doorbell(busy ? 1ms : 8ms);
  }
}

void Collection::close_output() {
  const std::vector<std::string> lines = notes_.lines();
  for (const std::string& line : lines) {
    try {
      encoder_.put(Kind::note, 0, 0, {}, line);
      encoder_.flush();
    } catch (const recording::SizeLimitReached&) {
      continue;  // It is still said.
    }
  }
  output_.close();
  for (const std::string& line : lines) output_.say(line);
}

}  // namespace stratrace::session
