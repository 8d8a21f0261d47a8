#include "preload/file_guard/services.hpp"

#include <arpa/inet.h>
#include <sys/un.h>

#include "preload/file_guard/downloaders.hpp"
#include "preload/file_guard/kernel.hpp"
#include "preload/file_guard/view.hpp"

namespace memgauge::file_guard {
namespace {

constexpr unsigned dns_port = 53;

/// Where libc looks up users and hosts.
constexpr std::array lookup_services{
    "/run/nscd",     "/run/nslcd",          "/run/systemd/resolve", "/run/systemd/userdb",
    "/run/winbindd", "/run/samba/winbindd", "/run/avahi-daemon",    "/var/lib/sss/pipes"};

[[gnu::tls_model("initial-exec")]] constinit thread_local int permits = 0;

/// An IP address and a port. `family` is zero for any other kind of address.
struct Endpoint {
  Endpoint(const sockaddr* address, socklen_t size) {
    if (address->sa_family == AF_INET && size >= sizeof(sockaddr_in)) {
      const auto* const v4 = reinterpret_cast<const sockaddr_in*>(address);
      describe(AF_INET, &v4->sin_addr, v4->sin_port);
    } else if (address->sa_family == AF_INET6 && size >= offsetof(sockaddr_in6, sin6_scope_id)) {
      const auto* const v6 = reinterpret_cast<const sockaddr_in6*>(address);
      const bool is_v4 = IN6_IS_ADDR_V4MAPPED(&v6->sin6_addr);
      describe(is_v4 ? AF_INET : AF_INET6, &v6->sin6_addr.s6_addr[is_v4 ? 12 : 0], v6->sin6_port);
    }
  }

  void describe(int kind, const void* bytes, in_port_t network_port) {
    family = kind;
    port = ntohs(network_port);
    ::inet_ntop(kind, bytes, ip.data(), INET6_ADDRSTRLEN);
  }

  int family = 0;
  unsigned port = 0;
  std::array<char, INET6_ADDRSTRLEN> ip{};
};

int type_of(int socket) {
  int type = 0;
  socklen_t size = sizeof type;
  ::getsockopt(socket, SOL_SOCKET, SO_TYPE, &type, &size);
  return type;
}

// The job's processes share what they have learnt as links in the state folder.
struct OwnPort : Path {
  OwnPort(int type, unsigned port)
      : Path(state_folder(), type == SOCK_DGRAM ? "/udp-" : "/tcp-", Digits(port).view()) {}
};

struct NameOf : Path {
  explicit NameOf(const Endpoint& endpoint) : Path(state_folder(), "/host-", endpoint.ip.data()) {}
};

struct Resolution : Path {
  Resolution(std::string_view host, const Endpoint& endpoint)
      : Path(state_folder(), "/host-", endpoint.ip.data(), "-", host) {}
};

bool exists(const Path& link) { return kernel::status_of(link.c_str()).st_mode != 0; }

/// MEMGAUGE_GUARD_ALLOW has a line for each --allow-host: a host, a blank and perhaps a port.
template <class Matches>
bool any_allowed(Matches matches) {
  return any_part(own_variable("MEMGAUGE_GUARD_ALLOW"), '\n', [&](std::string_view line) {
    return matches(before(line, line.rfind(' ')), after(line, line.rfind(' ') + 1));
  });
}

/// The error of binding to an address, which tells whether it is this machine's, and is in use.
int error_of_binding(int socket, const sockaddr* address, socklen_t size, bool to_any_port) {
  sockaddr_in6 copy{};
  size = std::min<socklen_t>(size, sizeof copy);
  std::memcpy(&copy, address, size);
  if (to_any_port) copy.sin6_port = 0;  // IPv4's port lies in the same place.
  const int probe = ::socket(address->sa_family, type_of(socket) | SOCK_CLOEXEC, 0);
  const int yes = 1;
  ::setsockopt(probe, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  const int error = kernel::call(SYS_bind, probe, &copy, size) == 0 ? 0 : errno;
  ::close(probe);
  return error;
}

int refusal_for_ip(int socket, const sockaddr* address, socklen_t size, bool is_noted) {
  const Endpoint endpoint(address, size);
  if (endpoint.family == 0 || endpoint.port == dns_port) return 0;
  const Digits port(endpoint.port);
  if (any_allowed([&](std::string_view host, std::string_view only_port) {
        return (only_port.empty() || only_port == port.view()) &&
               (host == endpoint.ip.data() || exists(Resolution(host, endpoint)));
      })) {
    return 0;
  }
  const bool is_own_port = exists(OwnPort(type_of(socket), endpoint.port));
  if (error_of_binding(socket, address, size, is_own_port) == 0) {
    // Nobody listens there. It may be a rank that is yet to start, so let the caller try again.
    return is_own_port ? 0 : ECONNREFUSED;
  }
  if (!is_own_port && exists(OwnPort(type_of(socket), endpoint.port))) {
    return refusal_for_ip(socket, address, size, is_noted);  // The job has only just bound it.
  }
  Path name;
  if (!kernel::read_link(NameOf(endpoint).c_str(), name)) name.assign(endpoint.ip.data());
  if (is_noted) note_withheld("connection", Path(name.view(), ":", port.view()).view());
  return ENETUNREACH;  // Clients give up at this; some retry EACCES for minutes.
}

/// A socket that the job has made lies in the overlay. One that was there before is a service's.
int refusal_for_path(const sockaddr* address, socklen_t size, bool is_noted) {
  const char* const text = reinterpret_cast<const sockaddr_un*>(address)->sun_path;
  const Path path(std::string_view(text, ::strnlen(text, size - offsetof(sockaddr_un, sun_path))));
  if (path.empty()) return 0;
  const Place place(AT_FDCWD, path.c_str(), true);
  const auto holds_it = [&place](std::string_view folder, std::string_view /*port*/ = {}) {
    return is_within(place.source.view(), folder);
  };
  if (place.layer != Place::Layer::original || std::ranges::any_of(lookup_services, holds_it) ||
      any_allowed(holds_it)) {
    return 0;
  }
  if (is_noted) note_withheld("connection", place.source.view());
  return EACCES;
}

}  // namespace

int refusal_for(int socket, const sockaddr* address, socklen_t size, bool is_noted) {
  if (guard_folder().empty() || address == nullptr || size <= sizeof(sa_family_t) || permits > 0 ||
      only_downloads()) {
    return 0;
  }
  return address->sa_family == AF_UNIX ? refusal_for_path(address, size, is_noted)
                                       : refusal_for_ip(socket, address, size, is_noted);
}

void remember_own_port(int socket) {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  auto* const address = reinterpret_cast<sockaddr*>(&storage);
  if (guard_folder().empty() || ::getsockname(socket, address, &size) != 0) return;
  const Endpoint endpoint(address, size);
  if (endpoint.family != 0) kernel::make_link("-", OwnPort(type_of(socket), endpoint.port).c_str());
}

void remember_host_name(const char* host, const sockaddr* address, socklen_t size) {
  const Endpoint endpoint(address, size);
  if (guard_folder().empty() || endpoint.family == 0) return;
  kernel::make_link(host, NameOf(endpoint).c_str());
  kernel::make_link("-", Resolution(last_name(host), endpoint).c_str());
}

/// Whether a request to this host and port, as a URL names them, may carry anything.
REPLACES(bool, memgauge_guard_may_send_to, const char* host, unsigned port) {
  const Digits digits(port);
  std::array<char, 256> own_name{};
  ::gethostname(own_name.data(), own_name.size() - 1);
  const std::array<std::string_view, 5> local{"localhost", "127.0.0.1", "::1", "0.0.0.0",
                                              own_name.data()};
  return any_allowed([&](std::string_view allowed, std::string_view only_port) {
           return allowed == host && (only_port.empty() || only_port == digits.view());
         }) ||
         (std::ranges::count(local, host) > 0 && exists(OwnPort(SOCK_STREAM, port)));
}

/// The calling thread may connect anywhere between a call with 1 and one with -1.
REPLACES(void, memgauge_guard_permit_connections, int change) { permits += change; }

}  // namespace memgauge::file_guard
