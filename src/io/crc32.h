#pragma once

#include <cstdint>
#include <string_view>

namespace lockstep::io {

/// The checksum of zip archives.
uint32_t zip_crc32(std::string_view bytes);

/// Castagnoli's variant, the checksum of TensorBoard's records.
uint32_t castagnoli_crc32(std::string_view bytes);

}  // namespace lockstep::io
