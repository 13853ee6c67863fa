#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

namespace lockstep::io {

/// SHA-256 (FIPS 180-4) over bytes that arrive in pieces.
class Sha256 {
 public:
  /// The processor's SHA instructions are several times as fast, and are used where it has them.
  Sha256();

  /// Never uses those instructions.
  static Sha256 portable();

  void update(const void* data, size_t size);

  /// The digest of everything so far, in lower-case hex. More may be added afterwards.
  std::string hex_digest() const;

 private:
  static constexpr size_t kBlockBytes = 64;

  void (*compress_)(std::array<uint32_t, 8>& state, const unsigned char* block);

  std::array<uint32_t, 8> state_ = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                                    0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};
  std::array<unsigned char, kBlockBytes> pending_{};
  uint64_t total_bytes_ = 0;
};

}  // namespace lockstep::io
