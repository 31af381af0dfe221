// The sockets that carry the control conversation. Nothing here blocks.
#pragma once

#include "session/conversation.h"

namespace stratrace::session {

// Makes up a name and a token, and listens under that name.
File listen_for_agents(wire::Rendezvous& rendezvous);

class ControlSocket {
 public:
  // Check is_open(): there may have been nobody to accept.
  ControlSocket(int listener, Control& control);

  [[nodiscard]] bool is_open() const { return static_cast<bool>(socket_); }
  [[nodiscard]] int descriptor() const { return socket_.descriptor(); }

  // Answers the requests that have arrived. Returns false once the conversation is over.
  bool serve();

 private:
  [[nodiscard]] bool send(const Response& response) const;

  File socket_;
  Conversation conversation_;
};

}  // namespace stratrace::session
