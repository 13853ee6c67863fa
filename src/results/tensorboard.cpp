#include "results/tensorboard.h"

#include <bit>
#include <cmath>

#include "io/bytes.h"

namespace lockstep::results {
namespace {

/// Not the CRC-32 of zip, so zlib lacks it.
uint32_t castagnoli_crc32(std::string_view bytes) {
  uint32_t crc = 0xFFFFFFFF;
  for (const char byte : bytes) {
    crc ^= static_cast<unsigned char>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) * 0x82F63B78);
  }
  return ~crc;
}

// Protocol buffer tags, (field number << 3) | wire type, of TensorFlow's Event and Summary.
constexpr char kWallTime = 1 << 3 | 1;
constexpr char kStep = 2 << 3;
constexpr char kFileVersion = 3 << 3 | 2;
constexpr char kSummary = 5 << 3 | 2;
constexpr char kSummaryValue = 1 << 3 | 2;
constexpr char kValueTag = 1 << 3 | 2;
constexpr char kSimpleValue = 2 << 3 | 5;

std::string varint_field(char tag, uint64_t number) {
  std::string field(1, tag);
  for (; number >= 0x80; number >>= 7) {
    field += static_cast<char>(number | 0x80);
  }
  return field + static_cast<char>(number);
}

std::string bytes_field(char tag, const std::string& bytes) {
  return varint_field(tag, bytes.size()) + bytes;
}

template <typename Number>
std::string fixed_field(char tag, Number number) {
  std::string field(1, tag);
  io::append_bytes(field, number);
  return field;
}

/// A TFRecord is the event's length and then the event, each followed by a masked checksum.
void append_record(std::string& file, const std::string& event) {
  std::string length;
  io::append_bytes<uint64_t>(length, event.size());
  for (const std::string_view part : {std::string_view(length), std::string_view(event)}) {
    file += part;
    io::append_bytes<uint32_t>(file, std::rotr(castagnoli_crc32(part), 15) + 0xA282EAD8);
  }
}

}  // namespace

std::string tensorboard_events(const Item& model, double end_time) {
  const double seconds = std::isfinite(model.seconds) ? model.seconds : 0;
  const double start_time = end_time - seconds;
  std::string file;
  append_record(file,
                fixed_field(kWallTime, start_time) + bytes_field(kFileVersion, "brain.Event:2"));
  for (size_t step = 0; step < model.trained().losses.size(); ++step) {
    const double progress =
        static_cast<double>(step) / static_cast<double>(model.trained().losses.size());
    const std::string value =
        bytes_field(kValueTag, "loss") +
        fixed_field(kSimpleValue, static_cast<float>(model.trained().losses[step]));
    append_record(file, fixed_field(kWallTime, start_time + progress * seconds) +
                            varint_field(kStep, step) +
                            bytes_field(kSummary, bytes_field(kSummaryValue, value)));
  }
  return file;
}

}  // namespace lockstep::results
