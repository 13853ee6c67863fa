#include "io/crc32.h"

#include <array>
#include <cstring>

namespace lockstep::io {
namespace {

constexpr size_t kStride = 16;  // bytes a step: several times as fast as one

/// tables[k][b] is the checksum of byte b followed by k zero bytes.
using Tables = std::array<std::array<uint32_t, 256>, kStride>;

Tables make_tables(uint32_t reversed_polynomial) {
  Tables tables{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t crc = byte;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) {
        crc = (crc >> 1) ^ ((crc & 1) != 0 ? reversed_polynomial : 0);
      }
      table[byte] = crc;
    }
  }
  return tables;
}

uint32_t checksum(const Tables& tables, std::string_view bytes) {
  uint32_t crc = 0xFFFFFFFF;
  for (; bytes.size() >= kStride; bytes.remove_prefix(kStride)) {
    std::array<uint32_t, kStride / 4> words{};
    std::memcpy(words.data(), bytes.data(), kStride);
    words[0] ^= crc;
    crc = 0;
    // Backwards, so that the four look-ups that wait for the last step come last.
#pragma GCC unroll 16
    for (size_t zeros = 0; zeros < kStride; ++zeros) {
      const size_t i = kStride - 1 - zeros;
      crc ^= tables[zeros][(words[i / 4] >> (8 * (i % 4))) & 0xFF];
    }
  }
  for (const char byte : bytes) {
    crc = (crc >> 8) ^ tables[0][(crc ^ static_cast<unsigned char>(byte)) & 0xFF];
  }
  return ~crc;
}

}  // namespace

uint32_t zip_crc32(std::string_view bytes) {
  static const Tables tables = make_tables(0xEDB88320);
  return checksum(tables, bytes);
}

uint32_t castagnoli_crc32(std::string_view bytes) {
  static const Tables tables = make_tables(0x82F63B78);
  return checksum(tables, bytes);
}

}  // namespace lockstep::io
