// libc's ways to reach another process. The job may talk to itself; for the rest, see services.hpp.
#include <netdb.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstdio>

#include "preload/file_guard/kernel.hpp"
#include "preload/file_guard/overlay.hpp"
#include "preload/file_guard/services.hpp"

namespace memgauge::file_guard {
namespace {

template <class Call>
int with_socket_path(const sockaddr* address, socklen_t size, Target::Intent intent, Call call) {
  sockaddr_un local{};
  if (address == nullptr || size <= sizeof local.sun_family || size > sizeof local)
    return call(address, size);
  std::memcpy(&local, address, size);
  if (local.sun_family != AF_UNIX || local.sun_path[0] == '\0') return call(address, size);
  const Path path(
      std::string_view(local.sun_path, ::strnlen(local.sun_path, sizeof local.sun_path)));
  return Target(AT_FDCWD, path.c_str(), intent).run([&](int /*folder*/, const char* real) {
    // The overlay's paths can be too long for an address, so go through the folder's descriptor.
    Path folder(real);
    const Path name(after(real, folder.view().rfind('/')));
    folder.drop_last_name();
    const int descriptor =
        std::strlen(real) < sizeof local.sun_path ? -1 : kernel::open(folder.c_str(), O_PATH);
    if (descriptor < 0) {
      std::snprintf(local.sun_path, sizeof local.sun_path, "%.107s", real);
    } else {
      std::snprintf(local.sun_path, sizeof local.sun_path, "/proc/self/fd/%d%.80s", descriptor,
                    name.c_str());
    }
    const int result = call(reinterpret_cast<const sockaddr*>(&local), sizeof local);
    const int error = errno;
    if (descriptor >= 0) ::close(descriptor);
    errno = error;
    return result;
  });
}

bool is_datagram(int socket) {
  int type = 0;
  socklen_t size = sizeof type;
  return ::getsockopt(socket, SOL_SOCKET, SO_TYPE, &type, &size) == 0 && type == SOCK_DGRAM;
}

/// A datagram that is withheld counts as sent, as one that the network loses does.
template <class Send>
ssize_t send_unless_withheld(int socket, const sockaddr* address, socklen_t size, std::size_t bytes,
                             Send send) {
  const int error = refusal_for(socket, address, size, /*is_noted=*/true);
  if (error == 0) return send();
  return is_datagram(socket) ? static_cast<ssize_t>(bytes) : kernel::fail(error);
}

}  // namespace

REPLACES(int, bind, int socket, const sockaddr* address, socklen_t size) {
  const int result = with_socket_path(address, size, Target::Intent::create,
                                      [=](const sockaddr* real, socklen_t length) {
                                        return kernel::call(SYS_bind, socket, real, length);
                                      });
  if (result == 0) remember_own_port(socket);
  return result < 0 && errno == EEXIST ? kernel::fail(EADDRINUSE) : result;
}

REPLACES(int, listen, int socket, int backlog) {
  const int result = kernel::call(SYS_listen, socket, backlog);
  if (result == 0) remember_own_port(socket);
  return result;
}

REPLACES(int, connect, int socket, const sockaddr* address, socklen_t size) {
  // Programs connect a datagram socket to learn their own address. That sends nothing.
  const bool only_aims = is_datagram(socket);
  const int error = refusal_for(socket, address, size, /*is_noted=*/!only_aims);
  if (error != 0 && !only_aims) return kernel::fail(error);
  const int result = with_socket_path(address, size, Target::Intent::read,
                                      [=](const sockaddr* real, socklen_t length) {
                                        return ORIGINAL(connect)(socket, real, length);
                                      });
  if (result == 0 && error != 0) ::shutdown(socket, SHUT_WR);
  return result;
}

REPLACES(ssize_t, sendto, int socket, const void* data, std::size_t bytes, int flags,
         const sockaddr* address, socklen_t size) {
  return send_unless_withheld(socket, address, size, bytes, [=] {
    return ORIGINAL(sendto)(socket, data, bytes, flags, address, size);
  });
}

REPLACES(ssize_t, sendmsg, int socket, const msghdr* message, int flags) {
  std::size_t bytes = 0;
  for (std::size_t i = 0; i < message->msg_iovlen; ++i) bytes += message->msg_iov[i].iov_len;
  return send_unless_withheld(socket, static_cast<const sockaddr*>(message->msg_name),
                              message->msg_namelen, bytes,
                              [=] { return ORIGINAL(sendmsg)(socket, message, flags); });
}

REPLACES(int, getaddrinfo, const char* host, const char* service, const addrinfo* hints,
         addrinfo** found) {
  const int result = ORIGINAL(getaddrinfo)(host, service, hints, found);
  for (const addrinfo* each = result == 0 && host != nullptr ? *found : nullptr; each != nullptr;
       each = each->ai_next) {
    remember_host_name(host, each->ai_addr, each->ai_addrlen);
  }
  return result;
}

}  // namespace memgauge::file_guard
