#include "io/sha256.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <string_view>

#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>
#endif

namespace lockstep::io {
namespace {

constexpr std::array<uint32_t, 64> kRoundConstants = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};

uint32_t load_big_endian(const unsigned char* bytes) {
  return uint32_t{bytes[0]} << 24 | uint32_t{bytes[1]} << 16 | uint32_t{bytes[2]} << 8 | bytes[3];
}

void compress_portably(std::array<uint32_t, 8>& state, const unsigned char* block) {
  std::array<uint32_t, 16> schedule{};  // a ring of the last sixteen words
  for (size_t i = 0; i < 16; ++i) {
    schedule[i] = load_big_endian(block + 4 * i);
  }
  auto [a, b, c, d, e, f, g, h] = state;
  // Unrolled, the ring's indices are constants and the shifts of a to h cost nothing.
#pragma GCC unroll 64
  for (size_t i = 0; i < 64; ++i) {
    uint32_t& word = schedule[i % 16];
    if (i >= 16) {
      const uint32_t early = schedule[(i - 15) % 16];
      const uint32_t late = schedule[(i - 2) % 16];
      word += (std::rotr(early, 7) ^ std::rotr(early, 18) ^ (early >> 3)) + schedule[(i - 7) % 16] +
              (std::rotr(late, 17) ^ std::rotr(late, 19) ^ (late >> 10));
    }
    const uint32_t choice = g ^ (e & (f ^ g));
    const uint32_t majority = b ^ ((a ^ b) & (b ^ c));
    const uint32_t first = h + kRoundConstants[i] + word + choice +
                           (std::rotr(e, 6) ^ std::rotr(e, 11) ^ std::rotr(e, 25));
    const uint32_t second = (std::rotr(a, 2) ^ std::rotr(a, 13) ^ std::rotr(a, 22)) + majority;
    h = g;
    g = f;
    f = e;
    e = d + first;
    d = c;
    c = b;
    b = a;
    a = first + second;
  }
  const std::array<uint32_t, 8> mixed = {a, b, c, d, e, f, g, h};
  for (size_t i = 0; i < state.size(); ++i) {
    state[i] += mixed[i];
  }
}

#ifdef __x86_64__
bool has_sha_instructions() {
  unsigned features = 0;
  unsigned unused = 0;
  return __get_cpuid_count(7, 0, &unused, &features, &unused, &unused) != 0 &&
         (features & bit_SHA) != 0;
}

/// The instructions hold the state as (a, b, e, f) and (c, d, g, h), the highest lane first.
[[gnu::target("sha,ssse3")]] void compress_with_sha_instructions(std::array<uint32_t, 8>& state,
                                                                 const unsigned char* block) {
  const auto load = [](const void* at) { return _mm_loadu_si128(static_cast<const __m128i*>(at)); };
  const auto reversed = [](__m128i lanes) { return _mm_shuffle_epi32(lanes, 0x1B); };
  const __m128i abcd = reversed(load(state.data()));
  const __m128i efgh = reversed(load(state.data() + 4));
  __m128i abef = _mm_unpackhi_epi64(efgh, abcd);
  __m128i cdgh = _mm_unpacklo_epi64(efgh, abcd);
  const __m128i big_endian = _mm_set_epi64x(0x0C0D0E0F08090A0B, 0x0405060700010203);
  __m128i ring[4];  // the last sixteen words of the schedule
#pragma GCC unroll 16
  for (size_t i = 0; i < 16; ++i) {  // four rounds each
    __m128i& words = ring[i % 4];
    if (i < 4) {
      words = _mm_shuffle_epi8(load(block + 16 * i), big_endian);
    } else {
      const __m128i seven_back = _mm_alignr_epi8(ring[(i - 1) % 4], ring[(i - 2) % 4], 4);
      words = _mm_add_epi32(_mm_sha256msg1_epu32(words, ring[(i - 3) % 4]), seven_back);
      words = _mm_sha256msg2_epu32(words, ring[(i - 1) % 4]);
    }
    const __m128i added = _mm_add_epi32(words, load(&kRoundConstants[4 * i]));
    cdgh = _mm_sha256rnds2_epu32(cdgh, abef, added);
    abef = _mm_sha256rnds2_epu32(abef, cdgh, _mm_shuffle_epi32(added, 0x0E));
  }
  auto* halves = reinterpret_cast<__m128i*>(state.data());
  _mm_storeu_si128(halves, reversed(_mm_add_epi32(abcd, _mm_unpackhi_epi64(cdgh, abef))));
  _mm_storeu_si128(halves + 1, reversed(_mm_add_epi32(efgh, _mm_unpacklo_epi64(cdgh, abef))));
}
#endif

}  // namespace

Sha256::Sha256() : compress_(compress_portably) {
#ifdef __x86_64__
  static const bool available = has_sha_instructions();
  compress_ = available ? compress_with_sha_instructions : compress_;
#endif
}

Sha256 Sha256::portable() {
  Sha256 hash;
  hash.compress_ = compress_portably;
  return hash;
}

void Sha256::update(const void* data, size_t size) {
  const auto* bytes = static_cast<const unsigned char*>(data);
  while (size > 0) {
    const size_t held = total_bytes_ % kBlockBytes;
    const size_t taken = std::min(size, kBlockBytes - held);
    if (taken == kBlockBytes) {
      compress_(state_, bytes);
    } else {
      std::memcpy(pending_.data() + held, bytes, taken);
      if (held + taken == kBlockBytes) {
        compress_(state_, pending_.data());
      }
    }
    total_bytes_ += taken;
    bytes += taken;
    size -= taken;
  }
}

std::string Sha256::hex_digest() const {
  Sha256 padded = *this;
  const std::array<unsigned char, kBlockBytes> padding = {0x80};
  padded.update(padding.data(), kBlockBytes - (total_bytes_ + 8) % kBlockBytes);
  for (int shift = 56; shift >= 0; shift -= 8) {
    const auto length_byte = static_cast<unsigned char>((total_bytes_ * 8) >> shift);
    padded.update(&length_byte, 1);
  }
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string hex;
  for (const uint32_t word : padded.state_) {
    for (int shift = 28; shift >= 0; shift -= 4) {
      hex += kDigits[(word >> shift) & 0xF];
    }
  }
  return hex;
}

}  // namespace lockstep::io
