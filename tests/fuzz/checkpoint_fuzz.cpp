#include "checkpoint/checkpoint.h"
#include "checkpoint/zip_archive.h"
#include "fuzz/mutator.h"
#include "io/bytes.h"
#include "support/sample_run.h"
#include "support/scratch_directory.h"

namespace lockstep::testing {
namespace {

/// The archive with zip64's end records added and its checksums zeroed, which turns them off.
/// Otherwise no mutation would get past them to the pickle.
std::string exposed(std::string archive) {
  for (size_t at = archive.find("PK\1\2"); at != std::string::npos;
       at = archive.find("PK\1\2", at + 1)) {
    archive.replace(at + 16, 4, 4, '\0');
  }
  const size_t end = archive.rfind("PK\5\6");
  std::string zip64 = "PK\6\6" + std::string(28, '\0');
  io::append_bytes<uint64_t>(zip64, io::ByteReader(archive, end + 10).read<uint16_t>());
  io::append_bytes<uint64_t>(zip64, io::ByteReader(archive, end + 12).read<uint32_t>());
  io::append_bytes<uint64_t>(zip64, io::ByteReader(archive, end + 16).read<uint32_t>());
  zip64 += "PK\6\7" + std::string(4, '\0');
  io::append_bytes<uint64_t>(zip64, end);
  io::append_bytes<uint32_t>(zip64, 1);
  return archive.insert(end, zip64);
}

int run(int argc, char** argv) {
  using namespace std::string_literals;
  const ScratchDirectory scratch;
  checkpoint::write_weights(scratch / "seed.pt", sample_weights());
  const std::string checked = contents_of(scratch / "seed.pt");
  const std::string unchecked = exposed(checked);
  const std::string pickle(checkpoint::read_zip(unchecked).at("data.pkl"));
  Mutator mutator({"\xFF\xFF\xFF\xFF",
                   "\xFF\xFF\xFF\x7F",
                   "\0\0\0\0"s,
                   "\1\0\x10\0"s,
                   "(",
                   "t",
                   "u",
                   "s",
                   "R",
                   "b",
                   "Q",
                   "}",
                   "q\1",
                   "h\1",
                   "\x94",
                   "\x93",
                   "\x85",
                   "\x87",
                   "\x8a\x08",
                   "K\2",
                   "PK\5\6",
                   "_rebuild_parameter\n",
                   "DoubleStorage\n"});
  return fuzz(argc, argv, [&] {
    std::string bytes = mutator.below(8) == 0 ? checked : unchecked;
    if (mutator.below(2) == 0) {
      bytes = mutator.mutate(bytes);
    } else {  // only the pickle, at its old length, so that the archive around it stays whole
      std::string mutated = mutator.mutate(pickle);
      mutated.resize(pickle.size(), '.');
      bytes.replace(bytes.find(pickle), pickle.size(), mutated);
    }
    weights_sha256(checkpoint::parse_weights(bytes, "fuzzed.pt"));
  });
}

}  // namespace
}  // namespace lockstep::testing

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): that is a finding
  return lockstep::testing::run(argc, argv);
}
