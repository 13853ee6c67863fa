#include "io/json_view.h"

#include <gtest/gtest.h>

#include <random>

#include "io/json_file.h"
#include "support/text_assertions.h"

namespace lockstep::io {
namespace {

TEST(JsonView, FindsValuesPastNestedOnesAndThroughEscapes) {
  const JsonView json(R"({"a": {"error": [1, {}]}, "\u0065rror": "é\n", "n": 1, "n": 2.5e1})", "f");
  EXPECT_EQ(json.root().find("a")->text, R"({"error": [1, {}]})");
  EXPECT_EQ(json.root().find("error")->text, "é\n");
  EXPECT_EQ(json.root().find("n")->integer(), 25);
  EXPECT_EQ(json.root().find("é\n"), nullptr);
}

TEST(JsonView, ReadsNumbersExactly) {
  EXPECT_EQ(JsonView("3.4227054119110107", "f").root().number(), 3.4227054119110107);
  EXPECT_EQ(JsonView("9007199254740993", "f").root().integer(), 9007199254740993);
  EXPECT_EQ(JsonView("1e-999", "f").root().number(), 0);
  EXPECT_EQ(JsonView("0.5", "f").root().integer(), std::nullopt);
  EXPECT_EQ(JsonView("1e999", "f").root().integer(), std::nullopt);
}

TEST(JsonView, AcceptsExactlyWhatTheTreeParserDoes) {
  const std::string valid = R"({"a": [0, -1.5e+1, true, false, null, [], {}], "b\"": "\u00e9 é"})";
  const std::string alphabet = "{}[],:\"\\ \n0-+.eutn\x01\x7F\xC3";
  std::mt19937 generator(1);
  int accepted = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string text = valid;
    for (size_t edits = 1 + generator() % 2; edits > 0; --edits) {
      const size_t at = generator() % text.size();
      const size_t removed = generator() % 3;
      const size_t added = generator() % 2;
      text.replace(at, removed, added, alphabet[generator() % alphabet.size()]);
    }
    std::string expected;
    try {
      expected = canonical_json(text);
    } catch (const Error&) {
      ASSERT_TRUE(testing::fails_with("cannot read f: ", [&] { JsonView(text, "f"); })) << text;
      continue;
    }
    ASSERT_EQ(canonical_json(std::string(JsonView(text, "f").root().text)), expected);
    ++accepted;
  }
  EXPECT_GT(accepted, 500);
  EXPECT_LT(accepted, 4500);
}

}  // namespace
}  // namespace lockstep::io
