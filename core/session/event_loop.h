// The tracer's main thread waits here, on Boost.Asio, for descriptors, signals and timers.
#pragma once

#include <chrono>
#include <functional>
#include <memory>

namespace stratrace::session {

class EventLoop {
 public:
  EventLoop();
  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;
  ~EventLoop();

  // Calls `handler` each time `descriptor` becomes readable, until it returns false. The handler must read
  // all there is. The descriptor must stay open for as long as the handler exists.
  void on_readable(int descriptor, std::move_only_function<bool()> handler);
  void on_signal(int signal, std::move_only_function<void()> handler);
  void after(std::chrono::nanoseconds delay, std::move_only_function<void()> handler);
  // May be called from any thread.
  void post(std::move_only_function<void()> handler);

  // Returns once stop() has been called.
  void run();
  void stop();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace stratrace::session
