#pragma once

// Little-endian binary input and output, as zip, pickle and TensorBoard's records use.

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <variant>

#include "lockstep/error.h"
#include "lockstep/weights.h"

namespace lockstep::io {

static_assert(std::endian::native == std::endian::little, "result files are little-endian");

/// A cursor over untrusted bytes. Passing their end throws `Error`.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes, uint64_t offset = 0) : rest_(bytes) { take(offset); }

  bool at_end() const { return rest_.empty(); }

  std::string_view take(uint64_t size) {
    if (size > rest_.size()) {
      throw Error("it is cut short or corrupt");
    }
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  /// The bytes before the next newline, which is consumed too.
  std::string_view take_line() {
    const std::string_view line = take(rest_.find('\n'));
    take(1);
    return line;
  }

  template <typename Number>
  Number read() {
    Number number{};
    std::memcpy(&number, take(sizeof number).data(), sizeof number);
    return number;
  }

 private:
  std::string_view rest_;
};

template <typename Number>
void append_bytes(std::string& out, Number number) {
  const auto bytes = std::bit_cast<std::array<char, sizeof number>>(number);
  out.append(bytes.data(), bytes.size());
}

inline std::string_view bytes_of(const HostTensor& tensor) {
  return std::visit(
      [](const auto& values) {
        const void* data = values.data();
        return std::string_view(static_cast<const char*>(data), values.size() * sizeof values[0]);
      },
      tensor.values);
}

}  // namespace lockstep::io
