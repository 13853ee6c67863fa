#include "checkpoint/checkpoint.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "checkpoint/zip_archive.h"
#include "io/bytes.h"
#include "support/sample_run.h"
#include "support/scratch_directory.h"
#include "support/text_assertions.h"

namespace lockstep::checkpoint {
namespace {

using testing::contents_of;
using testing::fails_with;
using testing::sample_weights;

// Pickles are spelt out here, independently of the writer.
std::string text(const std::string& value) {
  std::string bytes = "X";
  io::append_bytes(bytes, static_cast<uint32_t>(value.size()));
  return bytes + value;
}

std::string integer(int64_t value) {
  std::string bytes = "\x8a\x08";
  io::append_bytes(bytes, value);
  return bytes;
}

std::string tuple(const Shape& values) {
  std::string bytes = "(";
  for (const int64_t value : values) {
    bytes += integer(value);
  }
  return bytes + "t";
}

/// A view of the storage 0, 1, ..., 5.
std::string view(int64_t offset, const Shape& shape, const Shape& strides,
                 const std::string& type = "Float") {
  return "ctorch._utils\n_rebuild_tensor_v2\n((" + text("storage") + "ctorch\n" + type +
         "Storage\n" + text("0") + text("cuda:0") + integer(6) + "tQ" + integer(offset) +
         tuple(shape) + tuple(strides) + "\x89}tR";
}

std::string dict_of(const std::string& value) {
  return "}" + text("x") + value + "s";
}

class Checkpoint : public ::testing::Test {
 protected:
  std::filesystem::path file() const { return scratch_ / "weights.pt"; }

  TensorDict read_pickle(const std::string& pickle) const {
    ZipWriter zip(file());
    zip.add("data.pkl", "\x80\x02" + pickle + ".");
    zip.add("data/0", io::bytes_of({"", {6}, std::vector<float>{0, 1, 2, 3, 4, 5}}));
    zip.commit();
    return read_tensors(file());
  }

  std::vector<float> values_of(const std::string& tensor) const {
    return std::get<std::vector<float>>(read_pickle(dict_of(tensor)).at(0).values);
  }

  ::testing::AssertionResult refuses(const std::string& pickle, std::string_view cause) const {
    return fails_with(cause, [&] { read_pickle(pickle); });
  }

 private:
  testing::ScratchDirectory scratch_;
};

TEST_F(Checkpoint, KeepsNamesOrderShapesAndTypes) {
  const TensorDict written = {{"z", {2, 1}, std::vector<double>{1e-300, -2}},
                              {"scalar é", {}, std::vector<int64_t>{int64_t{1} << 40}},
                              {"empty", {0, 3}, std::vector<float>{}}};
  write_tensors(file(), written);
  const TensorDict read = read_tensors(file());
  ASSERT_EQ(read.size(), written.size());
  for (size_t i = 0; i < read.size(); ++i) {
    EXPECT_EQ(read[i].name, written[i].name);
    EXPECT_EQ(read[i].shape, written[i].shape);
    EXPECT_EQ(read[i].values, written[i].values);
  }
}

TEST_F(Checkpoint, FlattensNestedDicts) {
  write_weights(file(), sample_weights());
  EXPECT_EQ(read_tensors(file()).back().name, "head/bias");
  EXPECT_EQ(weights_sha256(read_weights(file())), weights_sha256(sample_weights()));
  write_tensors(file(), sample_weights().model);
  EXPECT_TRUE(fails_with("neither 'model' nor 'head'", [&] { read_weights(file()); }));
}

TEST_F(Checkpoint, ReadsTransposedOffsetAndRepeatedViews) {
  EXPECT_EQ(values_of(view(0, {3, 2}, {1, 3})), (std::vector<float>{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(values_of(view(1, {2, 2}, {3, 1})), (std::vector<float>{1, 2, 4, 5}));
  EXPECT_EQ(values_of(view(4, {2, 2}, {0, 1})), (std::vector<float>{4, 5, 4, 5}));
  EXPECT_EQ(values_of(view(5, {}, {})), (std::vector<float>{5}));
}

TEST_F(Checkpoint, ReadsAStateDictWithItsMetadata) {
  const std::string state_dict = "ccollections\nOrderedDict\n)R" + text("x") + view(0, {6}, {1}) +
                                 "s" + dict_of(dict_of(integer(1))) + "b";
  EXPECT_EQ(read_pickle(state_dict).size(), 1U);
}

TEST_F(Checkpoint, RefusesViewsOutsideTheirStorage) {
  EXPECT_TRUE(refuses(dict_of(view(1, {6}, {1})), "outside its storage"));
  EXPECT_TRUE(refuses(dict_of(view(0, {2, 3}, {4, 1})), "outside its storage"));
  EXPECT_TRUE(refuses(dict_of(view(0, {4}, {1}, "Double")), "outside its storage"));
  EXPECT_TRUE(refuses(dict_of(view(5, {2}, {-1})), "negative"));
}

TEST_F(Checkpoint, RefusesWhatPassesALimit) {
  EXPECT_TRUE(refuses(dict_of(view(0, {1 << 30, 1 << 30, 16}, {0, 0, 0})), "limit on the size"));
  EXPECT_TRUE(refuses(dict_of(view(0, Shape(17, 1), Shape(17, 1))), "16 dimensions"));
  const std::string dict_within_itself = "}q\1" + text("x") + "h\1s";
  EXPECT_TRUE(refuses(dict_within_itself, "nesting"));
  EXPECT_TRUE(refuses(std::string(3'000'000, '('), "instructions"));
}

TEST_F(Checkpoint, RefusesAnythingButDictsOfTensors) {
  EXPECT_TRUE(refuses(dict_of("cbuiltins\nprint\n)R"), "asks for builtins.print"));
  EXPECT_TRUE(refuses(dict_of(integer(3)), "neither a dict nor a tensor"));
  EXPECT_TRUE(refuses(dict_of("]"), "other than dicts of tensors"));
  EXPECT_TRUE(refuses(dict_of(view(0, {6}, {1}, "Half")), "HalfStorage"));
  EXPECT_TRUE(refuses(view(0, {6}, {1}), "does not hold a dict"));
  EXPECT_TRUE(refuses(dict_of("}") + text("x") + "}s", "occurs twice"));
}

TEST_F(Checkpoint, NamesTheFileWhereverItIsCut) {
  write_weights(file(), sample_weights());
  const std::string whole = contents_of(file());
  for (size_t size = 0; size < whole.size(); ++size) {
    ASSERT_TRUE(fails_with("cut.pt", [&] { parse_weights(whole.substr(0, size), "cut.pt"); }));
  }
}

TEST_F(Checkpoint, NoticesAFlippedBit) {
  write_weights(file(), sample_weights());
  std::string bytes = contents_of(file());
  bytes[bytes.find(io::bytes_of(sample_weights().model[0]))] ^= 1;
  EXPECT_TRUE(fails_with("checksum", [&] { parse_weights(bytes, "flipped.pt"); }));
}

TEST_F(Checkpoint, WritesNothingForATensorThatDoesNotFillItsShape) {
  EXPECT_TRUE(fails_with("do not fill", [&] {
    write_tensors(file(), {{"x", {3}, std::vector<float>{1}}});
  }));
  EXPECT_FALSE(std::filesystem::exists(file()));
}

TEST(WeightsHash, IgnoresOrderButNothingElse) {
  const std::string original = weights_sha256(sample_weights());
  const auto after = [](void (*change)(Weights&)) {
    Weights weights = sample_weights();
    change(weights);
    return weights_sha256(weights);
  };
  EXPECT_EQ(original, after([](Weights& w) { std::swap(w.model[0], w.model[1]); }));
  EXPECT_NE(original, after([](Weights& w) { std::swap(w.model, w.head); }));
  EXPECT_NE(original, after([](Weights& w) { w.model[0].name += "s"; }));
  EXPECT_NE(original, after([](Weights& w) { w.model[0].shape = {3, 2}; }));
  EXPECT_NE(weights_sha256(sample_weights(0.0F)), weights_sha256(sample_weights(-0.0F)));
}

}  // namespace
}  // namespace lockstep::checkpoint
