#include "checkpoint/zip_archive.h"

#include <zlib.h>

#include <algorithm>

#include "io/bytes.h"
#include "lockstep/error.h"

namespace lockstep::checkpoint {
namespace {

uint32_t checksum(std::string_view bytes) {
  const void* data = bytes.data();
  return static_cast<uint32_t>(crc32_z(0, static_cast<const Bytef*>(data), bytes.size()));
}

// Layouts are those of PKWARE's APPNOTE.TXT, section 4.3.
constexpr std::string_view kLocalHeader = "PK\3\4";
constexpr std::string_view kDirectoryEntry = "PK\1\2";
constexpr std::string_view kEnd = "PK\5\6";
constexpr std::string_view kEnd64 = "PK\6\6";
constexpr std::string_view kEnd64Locator = "PK\6\7";
constexpr size_t kLocalHeaderBytes = 30;
constexpr size_t kEndBytes = 22;
constexpr size_t kLocatorBytes = 20;
constexpr uint32_t kSeeZip64 = 0xFFFFFFFF;
constexpr uint16_t kZip64Field = 1;
constexpr uint16_t kZipVersion = 20;
constexpr uint16_t kZip64Version = 45;
constexpr size_t kAlignment = 64;  // of each record, as `torch.load(mmap=True)` likes

uint32_t short_offset(uint64_t offset) {
  return static_cast<uint32_t>(std::min<uint64_t>(offset, kSeeZip64));
}

struct Directory {
  uint64_t count;
  uint64_t offset;
};

struct Entry {
  std::string_view name;
  uint16_t method = 0;
  uint32_t crc = 0;
  uint64_t stored_size = 0;
  uint64_t size = 0;
  uint64_t offset = 0;
};

void expect_signature(io::ByteReader& in, std::string_view signature) {
  if (in.take(signature.size()) != signature) {
    throw Error("its zip directory is corrupt");
  }
}

Directory find_directory(std::string_view archive) {
  if (!archive.starts_with(kLocalHeader)) {
    throw Error("it is not a zip archive, as torch.save writes since PyTorch 1.6");
  }
  const size_t end = archive.size() < kEndBytes ? std::string_view::npos
                                                : archive.rfind(kEnd, archive.size() - kEndBytes);
  if (end == std::string_view::npos) {
    throw Error("it is cut short: the zip directory is missing");
  }
  if (end >= kLocatorBytes && archive.substr(end - kLocatorBytes).starts_with(kEnd64Locator)) {
    io::ByteReader in(archive, io::ByteReader(archive, end - kLocatorBytes + 8).read<uint64_t>());
    expect_signature(in, kEnd64);
    in.take(28);  // own size, versions, disks, entries on this disk
    const auto count = in.read<uint64_t>();
    in.take(8);  // the directory's size
    return {count, in.read<uint64_t>()};
  }
  return {io::ByteReader(archive, end + 10).read<uint16_t>(),
          io::ByteReader(archive, end + 16).read<uint32_t>()};
}

void read_zip64_sizes(io::ByteReader extra, Entry& entry) {
  while (!extra.at_end()) {
    const auto id = extra.read<uint16_t>();
    io::ByteReader field(extra.take(extra.read<uint16_t>()));
    for (uint64_t* value : {&entry.size, &entry.stored_size, &entry.offset}) {
      if (id == kZip64Field && *value == kSeeZip64) {
        *value = field.read<uint64_t>();
      }
    }
  }
}

Entry read_entry(io::ByteReader& in) {
  Entry entry;
  expect_signature(in, kDirectoryEntry);
  in.take(6);  // versions, flags
  entry.method = in.read<uint16_t>();
  in.take(4);  // time, date
  entry.crc = in.read<uint32_t>();
  entry.stored_size = in.read<uint32_t>();
  entry.size = in.read<uint32_t>();
  const auto name_size = in.read<uint16_t>();
  const auto extra_size = in.read<uint16_t>();
  const auto comment_size = in.read<uint16_t>();
  in.take(8);  // disk, attributes
  entry.offset = in.read<uint32_t>();
  entry.name = in.take(name_size);
  read_zip64_sizes(io::ByteReader(in.take(extra_size)), entry);
  in.take(comment_size);
  return entry;
}

std::string_view read_record(std::string_view archive, const Entry& entry) {
  if (entry.method != 0 || entry.stored_size != entry.size) {
    throw Error("its record " + std::string(entry.name) + " is compressed; torch.save's never are");
  }
  io::ByteReader in(archive, entry.offset);
  expect_signature(in, kLocalHeader);
  in.take(22);  // what the directory has said already
  const uint64_t name_size = in.read<uint16_t>();
  const uint64_t extra_size = in.read<uint16_t>();
  in.take(name_size + extra_size);
  const std::string_view bytes = in.take(entry.size);
  // PyTorch can be told to skip checksums, and then stores zero.
  if (entry.crc != 0 && checksum(bytes) != entry.crc) {
    throw Error("it is corrupt: record " + std::string(entry.name) + " fails its checksum");
  }
  return bytes;
}

}  // namespace

ZipRecords read_zip(std::string_view archive) {
  const Directory directory = find_directory(archive);
  io::ByteReader in(archive, directory.offset);
  ZipRecords records;
  uint64_t unclaimed = archive.size();
  for (uint64_t i = 0; i < directory.count; ++i) {
    const Entry entry = read_entry(in);
    if (entry.stored_size > unclaimed) {  // else the same bytes could be summed without end
      throw Error("its zip records overlap or pass its end");
    }
    unclaimed -= entry.stored_size;
    const std::string_view name = entry.name.substr(entry.name.find('/') + 1);
    if (!records.emplace(name, read_record(archive, entry)).second) {
      throw Error("it holds record " + std::string(name) + " twice");
    }
  }
  return records;
}

void ZipWriter::add(const std::string& name, std::string_view bytes) {
  const std::string full_name = "archive/" + name;
  std::string shared;  // the fields that the local header and the directory have in common
  io::append_bytes(shared, kZipVersion);
  io::append_bytes<uint32_t>(shared, 0);     // no flags, not compressed
  io::append_bytes<uint16_t>(shared, 0);     // at midnight
  io::append_bytes<uint16_t>(shared, 0x21);  // on 1 January 1980
  io::append_bytes(shared, checksum(bytes));
  io::append_bytes(shared, static_cast<uint32_t>(bytes.size()));
  io::append_bytes(shared, static_cast<uint32_t>(bytes.size()));
  io::append_bytes(shared, static_cast<uint16_t>(full_name.size()));

  const uint64_t unpadded = offset_ + kLocalHeaderBytes + full_name.size() + 4;
  const auto padding = static_cast<uint16_t>((kAlignment - unpadded % kAlignment) % kAlignment);
  std::string header = std::string(kLocalHeader) + shared;
  io::append_bytes(header, static_cast<uint16_t>(padding + 4));
  header += full_name + "FB";  // the id of PyTorch's padding field
  io::append_bytes(header, padding);
  header.append(padding, '\0');
  file_.write(header);
  file_.write(bytes);

  directory_ += kDirectoryEntry;
  io::append_bytes(directory_, kZipVersion);
  directory_ += shared;
  std::string extra;
  if (offset_ >= kSeeZip64) {
    io::append_bytes(extra, kZip64Field);
    io::append_bytes<uint16_t>(extra, sizeof offset_);
    io::append_bytes(extra, offset_);
  }
  io::append_bytes(directory_, static_cast<uint16_t>(extra.size()));
  directory_.append(10, '\0');  // no comment, disk or attributes
  io::append_bytes(directory_, short_offset(offset_));
  directory_ += full_name + extra;
  offset_ += header.size() + bytes.size();
  ++count_;
}

void ZipWriter::commit() {
  std::string end;
  if (offset_ >= kSeeZip64) {
    end += kEnd64;
    io::append_bytes<uint64_t>(end, 44);  // what follows of this record
    io::append_bytes(end, kZip64Version);
    io::append_bytes(end, kZip64Version);
    io::append_bytes<uint64_t>(end, 0);  // disks
    io::append_bytes<uint64_t>(end, count_);
    io::append_bytes<uint64_t>(end, count_);
    io::append_bytes<uint64_t>(end, directory_.size());
    io::append_bytes(end, offset_);
    end += kEnd64Locator;
    io::append_bytes<uint32_t>(end, 0);  // the disk of that record
    io::append_bytes<uint64_t>(end, offset_ + directory_.size());
    io::append_bytes<uint32_t>(end, 1);  // disks in all
  }
  end += kEnd;
  io::append_bytes<uint32_t>(end, 0);  // disks
  io::append_bytes(end, count_);
  io::append_bytes(end, count_);
  io::append_bytes(end, static_cast<uint32_t>(directory_.size()));
  io::append_bytes(end, short_offset(offset_));
  io::append_bytes<uint16_t>(end, 0);  // no comment
  file_.write(directory_ + end);
  file_.commit();
}

}  // namespace lockstep::checkpoint
