#include "session/event_loop.h"

#include <utility>  // Boost 1.74's Asio uses it without including it.

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>

namespace stratrace::session {

namespace asio = boost::asio;
using boost::system::error_code;

struct EventLoop::State {
  asio::io_context context;
};

namespace {

// Each of these keeps itself alive through the operation that it has pending.

struct Reader : std::enable_shared_from_this<Reader> {
  Reader(asio::io_context& context, int descriptor, std::move_only_function<bool()> on_ready)
      : handler(std::move(on_ready)), stream(context, descriptor) {}
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() { stream.release(); }

  void wait() {
    stream.async_wait(asio::posix::descriptor_base::wait_read, [self = shared_from_this()](error_code error) {
      if (!error && self->handler()) self->wait();
    });
  }

  std::move_only_function<bool()> handler;
  asio::posix::stream_descriptor stream;
};

struct Listener : std::enable_shared_from_this<Listener> {
  Listener(asio::io_context& context, int signal, std::move_only_function<void()> on_signal)
      : handler(std::move(on_signal)), signals(context, signal) {}

  void wait() {
    signals.async_wait([self = shared_from_this()](error_code error, int /*signal*/) {
      if (error) return;
      self->handler();
      self->wait();
    });
  }

  std::move_only_function<void()> handler;
  asio::signal_set signals;
};

}  // namespace

EventLoop::EventLoop() : state_(std::make_unique<State>()) {}
EventLoop::~EventLoop() = default;

void EventLoop::on_readable(int descriptor, std::move_only_function<bool()> handler) {
  std::make_shared<Reader>(state_->context, descriptor, std::move(handler))->wait();
}

void EventLoop::on_signal(int signal, std::move_only_function<void()> handler) {
  std::make_shared<Listener>(state_->context, signal, std::move(handler))->wait();
}

void EventLoop::after(std::chrono::nanoseconds delay, std::move_only_function<void()> handler) {
  auto timer = std::make_shared<asio::steady_timer>(state_->context, delay);
  timer->async_wait([timer, handler = std::move(handler)](error_code error) mutable {
    if (!error) handler();
  });
}

void EventLoop::post(std::move_only_function<void()> handler) {
  asio::post(state_->context, std::move(handler));
}

void EventLoop::run() {
  const auto keep_running = asio::make_work_guard(state_->context);
  state_->context.run();
}

void EventLoop::stop() { state_->context.stop(); }

}  // namespace stratrace::session
