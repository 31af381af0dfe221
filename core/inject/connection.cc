#include "inject/connection.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <cstring>

namespace stratrace::inject {
namespace {

template <typename... Arguments>
long uninterrupted(long number, Arguments... arguments) {
  long result = 0;
  do {
    result = sys::own(number, arguments...);
  } while (result == -EINTR);
  return result;
}

// Calls connect or bind.
bool use_address(long call, const sys::Descriptor& socket, const wire::Rendezvous& rendezvous) {
  sockaddr_un address{AF_UNIX, {}};
  const size_t length = std::strlen(rendezvous.name);
  std::memcpy(address.sun_path + 1, rendezvous.name, length);
  return uninterrupted(call, socket.get(), &address, offsetof(sockaddr_un, sun_path) + 1 + length) == 0;
}

}  // namespace

sys::Descriptor listen_at(const wire::Rendezvous& rendezvous) {
  sys::Descriptor socket(sys::own(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const bool listening =
      use_address(SYS_bind, socket, rendezvous) && sys::own(SYS_listen, socket.get(), SOMAXCONN) == 0;
  return listening ? std::move(socket) : sys::Descriptor();
}

Connection::Connection(const wire::Rendezvous& rendezvous, bool impatient)
    : socket_(sys::own(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0)) {
  for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO}) {
    const timeval limit{1, 0};
    if (impatient) sys::own(SYS_setsockopt, socket_.get(), SOL_SOCKET, option, &limit, sizeof limit);
  }
  const bool joined = use_address(SYS_connect, socket_, rendezvous) &&
                      ask({.ask = wire::Ask::join, .words = {rendezvous.token[0], rendezvous.token[1]}}).ok;
  if (!joined) socket_ = {};
}

Answer Connection::ask(const wire::Request& request, std::string_view payload, std::span<char> room,
                       int descriptor) {
  Answer answer;
  wire::Rights rights{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS, {descriptor}};
  iovec out[] = {{const_cast<wire::Request*>(&request), sizeof request},
                 {const_cast<char*>(payload.data()), payload.size()}};
  msghdr message{nullptr, 0, out, 2, &rights, descriptor < 0 ? 0 : CMSG_SPACE(sizeof(int)), 0};
  if (uninterrupted(SYS_sendmsg, socket_.get(), &message, MSG_NOSIGNAL) < 0) return answer;

  iovec in[] = {{&answer.reply, sizeof answer.reply}, {room.data(), room.size()}};
  rights = {};
  message = {nullptr, 0, in, 2, &rights, sizeof rights, 0};
  const long size = uninterrupted(SYS_recvmsg, socket_.get(), &message, MSG_CMSG_CLOEXEC);
  for (size_t i = 0; i < wire::kMaxDescriptors && CMSG_LEN((i + 1) * sizeof(int)) <= rights.length; ++i) {
    answer.descriptors[i] = sys::Descriptor(rights.descriptors[i]);
  }
  answer.ok = size >= static_cast<long>(sizeof answer.reply) &&
              (message.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) == 0 &&
              answer.reply.version == wire::kProtocolVersion;
  if (answer.ok) answer.payload_size = size - sizeof answer.reply;
  if (size == -EAGAIN) socket_ = {};  // A late reply would be taken for the next one.
  return answer;
}

}  // namespace stratrace::inject
