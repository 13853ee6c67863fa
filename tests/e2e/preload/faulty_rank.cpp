// Plants in one rank the fault that LOCKSTEP_FAULT names, through functions of the C library.
//
//   "message N"      flips a bit in the Nth long piece of data that it receives
//   "batch N BYTES"  flips a bit in the Nth batch of this size that it hands to its kernels
//   "hang N BYTES"   never gets past that batch
//   "slow 0 BYTES"   dawdles over each such batch

#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

struct Fault {
  char kind[16] = {};
  int turn = 0;
  size_t bytes = 0;
};

const Fault fault = [] {
  Fault named;
  if (const char* text = std::getenv("LOCKSTEP_FAULT")) {
    std::sscanf(text, "%15s %d %zu", named.kind, &named.turn, &named.bytes);
  }
  return named;
}();

bool is_turn_of(const char* kind) {
  static std::atomic<int> turns = 0;
  return std::strcmp(fault.kind, kind) == 0 && ++turns == fault.turn;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default")]] ssize_t recv(int socket, void* to, size_t size,
                                                       int flags) {
  constexpr ssize_t kLong = 2048;
  const ssize_t received = ::recvfrom(socket, to, size, flags, nullptr, nullptr);
  if (received >= kLong && is_turn_of("message")) static_cast<char*>(to)[kLong / 2] ^= 1;
  return received;
}

extern "C" [[gnu::visibility("default")]] void* memcpy(void* to, const void* from, size_t size) {
  static void* (*volatile const move)(void*, const void*, size_t) = std::memmove;
  move(to, from, size);
  if (size == 0 || size != fault.bytes) return to;
  if (is_turn_of("batch")) static_cast<char*>(to)[1] ^= 1;
  if (is_turn_of("hang")) {
    while (true) ::pause();
  }
  if (std::strcmp(fault.kind, "slow") == 0) ::usleep(20'000);
  return to;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
