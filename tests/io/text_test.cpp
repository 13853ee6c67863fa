#include <gtest/gtest.h>

#include <limits>

#include "io/json_file.h"
#include "io/json_text.h"
#include "io/unicode.h"
#include "support/text_assertions.h"

namespace lockstep::io {
namespace {

TEST(Json, ReadsPythonsWordsOutsideStringsOnly) {
  EXPECT_EQ(parse_json(R"({"NaN":NaN,"a\"NaN\\":[-Infinity,Infinity ,2e3]})", "f"),
            nlohmann::json::parse(R"({"NaN":null,"a\"NaN\\":["-Infinity","Infinity",2000]})"));
  for (const char* text : {"[NaNs]", "[Infinity1]", "[1e999e]", "[1[2]]", "[1] 2"}) {
    EXPECT_TRUE(testing::fails_with("not valid JSON", [&] { parse_json(text, "f"); })) << text;
  }
}

TEST(Json, WritesAsciiAndKeepsEveryBitOfANumber) {
  const double endless = std::numeric_limits<double>::infinity();
  const std::string text = json_text({"é\x7F\xFF", 3.4227054119110107, -0.0, -endless}, -1);
  EXPECT_EQ(text, R"(["\u00e9\u007f\ufffd",3.4227054119110107,-0.0,"-Infinity"])"
                  "\n");
}

TEST(Unicode, EachBrokenByteIsReplaced) {
  EXPECT_EQ(decode_utf8("a\xC0\x80é\xED\xA0\x80😀\xF0\x9F"),
            U"a\uFFFD\uFFFDé\uFFFD\uFFFD\uFFFD😀\uFFFD\uFFFD");
}

TEST(Unicode, LongTextComesBackWhole) {
  std::string text;
  for (int i = 0; i < 100; ++i) text += std::string("aé日😀\uFEFF") + '\0';
  std::string again;
  for (const char32_t code_point : decode_utf8(text)) append_utf8(again, code_point);
  EXPECT_EQ(again, text);
}

}  // namespace
}  // namespace lockstep::io
