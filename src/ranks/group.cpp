#include "ranks/group.h"

#include <ATen/core/Tensor.h>
#include <ATen/ops/from_blob.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <span>

#include "device/device.h"
#include "ranks/checksum.h"

namespace lockstep {

std::vector<RankGroup::Words> RankGroup::tell(const std::vector<Words>& to_each) {
  Words sealed;  // each message, and then its checksum
  for (const Words& message : to_each) {
    sealed.insert(sealed.end(), message.begin(), message.end());
    sealed.push_back(ranks::mix(message));
  }
  const int64_t length = std::ssize(sealed) / size_;
  const at::Tensor in =
      at::from_blob(sealed.data(), {std::ssize(sealed)}, at::kLong).to(device_.id());
  const at::Tensor out = in.new_empty(in.sizes());
  const Words lengths(size_, length);
  all_to_all(out, lengths, in, lengths);

  const at::Tensor received = out.cpu();
  std::vector<Words> from_each;
  for (int sender = 0; sender < size_; ++sender) {
    const int64_t* first = received.data_ptr<int64_t>() + sender * length;
    const int64_t* checksum = first + length - 1;
    if (ranks::mix(from_each.emplace_back(first, checksum)) != *checksum) {
      throw GroupBroken("lost_rank",
                        fmt::format("got a message from rank {} spoilt in transit", sender));
    }
  }
  return from_each;
}

std::vector<std::string> RankGroup::gather_text(const std::string& own) {
  constexpr size_t kMostBytes = 512;
  Words words(kMostBytes / sizeof(int64_t) + 1);  // the last ends the text
  std::memcpy(words.data(), own.data(), std::min(own.size(), kMostBytes));
  std::vector<std::string> texts;
  for (const Words& text : gather(words)) {
    texts.emplace_back(reinterpret_cast<const char*>(text.data()));
  }
  return texts;
}

bool RankGroup::any(bool own) {
  return std::ranges::count(gather({own ? 1 : 0}), Words{1}) > 0;
}

std::vector<std::string> RankGroup::gather_names() {
  return gather_text(fmt::format("rank {} on {}", rank_, place_));
}

}  // namespace lockstep
