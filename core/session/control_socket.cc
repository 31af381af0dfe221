#include "session/control_socket.h"

#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "support/error.h"

namespace stratrace::session {
namespace {

pid_t peer_of(int socket) {
  ucred credentials{};
  socklen_t size = sizeof credentials;
  getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size);
  return credentials.pid;
}

}  // namespace

File listen_for_agents(wire::Rendezvous& rendezvous) {
  uint64_t random[3];
  checked(getrandom(random, sizeof random, 0), "get random numbers");
  rendezvous = {{}, {random[0], random[1]}};
  const size_t length = fmt::format_to(rendezvous.name, "stratrace-{:016x}", random[2]) - rendezvous.name;
  sockaddr_un address{AF_UNIX, {}};
  std::memcpy(address.sun_path + 1, rendezvous.name, length);
  File listener(
      checked(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "create a socket"));
  checked(bind(listener.descriptor(), reinterpret_cast<sockaddr*>(&address),
               offsetof(sockaddr_un, sun_path) + 1 + length),
          "name a socket");
  checked(listen(listener.descriptor(), SOMAXCONN), "listen on a socket");
  return listener;
}

ControlSocket::ControlSocket(int listener, Control& control)
    : socket_(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)),
      conversation_(control, peer_of(socket_.descriptor())) {}

bool ControlSocket::serve() {
  while (true) {
    wire::Request request;
    alignas(uint64_t) char payload[wire::kMaxPayload];
    iovec parts[] = {{&request, sizeof request}, {payload, sizeof payload}};
    wire::Rights rights{};
    msghdr message{nullptr, 0, parts, 2, &rights, CMSG_LEN(sizeof(int)), 0};
    const ssize_t size = recvmsg(descriptor(), &message, MSG_CMSG_CLOEXEC);
    if (size < 0 && errno == EAGAIN) return true;
    File file(rights.type == SCM_RIGHTS && rights.length == CMSG_LEN(sizeof(int)) ? rights.descriptors[0]
                                                                                  : -1);
    if (size < static_cast<ssize_t>(sizeof request)) return false;
    const std::optional<Response> response =
        conversation_.answer(request, {payload, size - sizeof request}, std::move(file));
    if (!response || !send(*response)) return false;
  }
}

bool ControlSocket::send(const Response& response) const {
  const size_t rights_size = response.descriptors.size() * sizeof(int);
  wire::Rights rights{CMSG_LEN(rights_size), SOL_SOCKET, SCM_RIGHTS, {}};
  std::copy(response.descriptors.begin(), response.descriptors.end(), rights.descriptors);
  iovec parts[] = {{const_cast<wire::Reply*>(&response.reply), sizeof response.reply},
                   {const_cast<char*>(response.payload.data()), response.payload.size()}};
  const msghdr message{nullptr, 0, parts, 2, &rights, rights_size == 0 ? 0 : CMSG_SPACE(rights_size), 0};
  return sendmsg(descriptor(), &message, MSG_NOSIGNAL) >= 0;
}

}  // namespace stratrace::session
