#include "ranks/listener.h"

#include <fmt/format.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "ranks/group.h"

namespace lockstep::ranks {
namespace {

constexpr addrinfo stream_hints(int flags) {
  addrinfo hints{};
  hints.ai_flags = flags;
  hints.ai_socktype = SOCK_STREAM;
  return hints;
}

/// In numbers. Empty if the name is unknown.
std::set<std::string> addresses_of(const std::string& host) {
  const addrinfo hints = stream_hints(0);
  addrinfo* found = nullptr;
  if (::getaddrinfo(host.c_str(), nullptr, &hints, &found) != 0) return {};
  std::set<std::string> addresses;
  for (const addrinfo* one = found; one != nullptr; one = one->ai_next) {
    std::string text(NI_MAXHOST, '\0');
    ::getnameinfo(one->ai_addr, one->ai_addrlen, text.data(), NI_MAXHOST, nullptr, 0,
                  NI_NUMERICHOST);
    addresses.emplace(text.c_str());
  }
  ::freeaddrinfo(found);
  return addresses;
}

/// -1 if the address is none of this host's.
int try_to_listen(const std::string& address, uint16_t port) {
  const addrinfo hints = stream_hints(AI_NUMERICHOST);
  addrinfo* found = nullptr;
  if (::getaddrinfo(address.c_str(), std::to_string(port).c_str(), &hints, &found) != 0) return -1;
  const int socket = ::socket(found->ai_family, SOCK_STREAM, 0);
  const auto set = [&](int level, int option, int value) {
    return ::setsockopt(socket, level, option, &value, sizeof value) == 0;
  };
  const bool listens = socket >= 0 && set(SOL_SOCKET, SO_REUSEADDR, 1) &&
                       (found->ai_family != AF_INET6 || set(IPPROTO_IPV6, IPV6_V6ONLY, 0)) &&
                       ::bind(socket, found->ai_addr, found->ai_addrlen) == 0 &&
                       ::listen(socket, SOMAXCONN) == 0;
  const int error = errno;
  ::freeaddrinfo(found);
  if (listens) return socket;
  if (socket >= 0) ::close(socket);
  if (error != EADDRINUSE && error != EACCES) return -1;
  throw GroupBroken("request", fmt::format("could not listen on MASTER_PORT {} ({})", port,
                                           std::strerror(error)));
}

}  // namespace

std::string why_not_only(const std::string& host, const std::set<std::string>& addresses,
                         bool one_host) {
  if (addresses.empty()) return "does not resolve here";
  const bool same_for_all = one_host || host == "localhost" || addresses.contains(host);
  if (same_for_all) return {};
  if (addresses.size() > 1) return "has several addresses";
  const std::string& address = *addresses.begin();
  return address.starts_with("127.") || address == "::1" ? "is a loopback address here" : "";
}

Listener listen_on(const std::string& host, uint16_t port, bool one_host) {
  const std::set<std::string> addresses = addresses_of(host);
  std::string why = why_not_only(host, addresses, one_host);
  if (why.empty()) {
    for (const std::string& address : addresses) {
      if (const int socket = try_to_listen(address, port); socket >= 0) return {socket, ""};
    }
    why = "is not an address of this host";  // as behind NAT
  }
  for (const char* everywhere : {"::", "0.0.0.0"}) {
    if (const int socket = try_to_listen(everywhere, port); socket >= 0) return {socket, why};
  }
  throw GroupBroken("request", fmt::format("could not listen on MASTER_PORT {}", port));
}

}  // namespace lockstep::ranks
