#pragma once

// The socket of rank 0's store, which c10d would open on every interface.

#include <cstdint>
#include <set>
#include <string>

namespace lockstep::ranks {

struct Listener {
  int socket = -1;             // the caller's to close
  std::string why_everywhere;  // empty if it listens on the one address only
};

/// Why other ranks might know `host` by another address than those that it has here, if they might.
/// `one_host`: all ranks are on this one.
std::string why_not_only(const std::string& host, const std::set<std::string>& addresses,
                         bool one_host);

/// Listens on `host`, or everywhere if the other ranks might not reach it there. Throws
/// `GroupBroken` if the port cannot be had.
Listener listen_on(const std::string& host, uint16_t port, bool one_host);

}  // namespace lockstep::ranks
