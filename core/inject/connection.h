// The agent's end of the control conversation (see wire/control.h).
#pragma once

#include <span>
#include <string_view>

#include "inject/descriptor.h"
#include "wire/control.h"
#include "wire/short_text.h"

namespace stratrace::inject {

struct Answer {
  wire::Reply reply;
  size_t payload_size = 0;
  sys::Descriptor descriptors[wire::kMaxDescriptors];
  bool ok = false;
};

// Makes the tracer's socket, in the caller's network namespace.
sys::Descriptor listen_at(const wire::Rendezvous& rendezvous);

class Connection {
 public:
  // Connects and joins. False if the tracer is gone or out of reach. With `impatient`, a tracer that takes a
  // second over anything counts as gone.
  explicit Connection(const wire::Rendezvous& rendezvous, bool impatient = false);
  // Takes over a connection that the previous image joined.
  explicit Connection(sys::Descriptor socket) : socket_(std::move(socket)) {}

  explicit operator bool() const { return static_cast<bool>(socket_); }

  // Waits for the reply, whose payload lands in `room`. `descriptor`, if not -1, goes with the request.
  Answer ask(const wire::Request& request, std::string_view payload = {}, std::span<char> room = {},
             int descriptor = -1);

  [[nodiscard]] int socket() const { return socket_.get(); }

 private:
  sys::Descriptor socket_;
};

}  // namespace stratrace::inject
