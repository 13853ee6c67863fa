#include "io/sha256.h"

#include <gtest/gtest.h>

#include <string>

namespace lockstep::io {
namespace {

std::string digest_of(const std::string& text) {
  Sha256 hash;
  hash.update(text.data(), text.size());
  return hash.hex_digest();
}

TEST(Sha256, MatchesTheStandardsExamples) {
  EXPECT_EQ(digest_of(""), "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
  EXPECT_EQ(digest_of("abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  EXPECT_EQ(digest_of("abcdbcdecdefdefgefghfghighijhijkijkljklmklmnlmnomnopnopq"),
            "248d6a61d20638b8e5c026930c3e6039a33ce45964ff2167f6ecedd419db06c1");
  EXPECT_EQ(digest_of(std::string(1'000'000, 'a')),
            "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0");
}

TEST(Sha256, DoesNotDependOnHowTheBytesArrive) {
  std::string text;
  for (int i = 0; i < 200; ++i) {
    text += static_cast<char>(i * 7);
  }
  for (size_t split = 0; split <= text.size(); ++split) {
    Sha256 hash;
    hash.update(text.data(), split);
    EXPECT_EQ(hash.hex_digest(), digest_of(text.substr(0, split)));
    hash.update(text.data() + split, text.size() - split);
    EXPECT_EQ(hash.hex_digest(), digest_of(text));
  }
}

}  // namespace
}  // namespace lockstep::io
