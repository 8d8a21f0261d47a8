#pragma once

#include <sys/socket.h>

// Which addresses the job may reach. From here, an upload cannot be told from a download, so a
// service is reached only by a client that is known to read: Python's HTTP clients, whose requests
// memgauge_startup checks one by one, and the download programs of downloaders.hpp.
namespace memgauge::file_guard {

/// The error with which to refuse `socket` that address, or zero.
/// With `is_noted`, the user is told of a refusal.
int refusal_for(int socket, const sockaddr* address, socklen_t size, bool is_noted);

/// The job's other processes may reach the port that this socket is bound to.
void remember_own_port(int socket);

/// Users know a service by its name, and `connect` is given only its address.
void remember_host_name(const char* host, const sockaddr* address, socklen_t size);

}  // namespace memgauge::file_guard
