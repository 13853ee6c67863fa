#include <gtest/gtest.h>

#include <random>

#include "lockstep/zoo.h"
#include "support/scratch_directory.h"
#include "support/text_assertions.h"

namespace lockstep::run {
namespace {

std::vector<ModelDefinition> zoo_from(const std::string& text) {
  const testing::ScratchDirectory scratch;
  io::write_file_atomically(scratch / "zoo.json", text);
  return read_zoo(scratch / "zoo.json");
}

std::string zoo_with_lattice(const std::string& lattice) {
  return R"([{"name": "a", "mixer": "gru", "lattice": )" + lattice + "}]";
}

::testing::AssertionResult is_refused(const std::string& text, const std::string& message) {
  return testing::fails_with("zoo.json: " + message, [&] { zoo_from(text); });
}

TEST(ZooFile, ReadsEveryKey) {
  const ModelDefinition row = zoo_from(R"({"models": [{"name": "=é | <b>", "mixer": "mamba2",
      "width": 24.0, "depth": 3, "state": 8, "head_width": 12, "heads": 2, "composition": "cafa",
      "lr": 1e-4, "lattice": {"shape": [2, 3]}}]})")
                                  .at(0);
  EXPECT_EQ(row.name, "=é | <b>");
  EXPECT_EQ(row.mixer, "mamba2");
  EXPECT_EQ((std::vector{row.width, row.depth, row.state, row.head_width, row.heads}),
            (std::vector{24, 3, 8, 12, 2}));
  EXPECT_EQ(row.composition, Composition::kCafa);
  EXPECT_EQ(row.lr, 1e-4);
  EXPECT_EQ(row.lattice.shape(), (Shape{2, 3}));
}

TEST(ZooFile, EveryPresetRowComesBackFromItsJson) {
  for (const char* size : {"small", "medium", "large"}) {
    for (const ModelDefinition& row : preset_zoo(size)) {
      const ModelDefinition read = zoo_from("[" + definition_json(row) + "]").at(0);
      EXPECT_EQ(definition_json(read), definition_json(row));
      EXPECT_EQ(parameter_count(read), parameter_count(row));
      EXPECT_EQ(read.lattice.mask(), row.lattice.mask());
    }
  }
}

TEST(ZooFile, AMaskHasSeveralSpellings) {
  for (const std::string mask : {R"("101 001")", R"(["101", "001"])", "[1, 0, 1, 0, 0, 1]",
                                 "[[1, 0, 1.0], [false, false, true]]"}) {
    const auto zoo = zoo_from(zoo_with_lattice(R"({"shape": [2, 3], "mask": )" + mask + "}"));
    EXPECT_EQ(zoo.at(0).lattice.present_cells(), (std::vector{0, 2, 5})) << mask;
  }
}

TEST(ZooFile, LatticesOfEveryRankComeBack) {
  std::mt19937 random(5);
  for (int rank = 0; rank <= Lattice::kMostAxes; ++rank) {
    Shape shape(rank);
    for (int64_t& length : shape) length = 1 + random() % 3;
    const ModelDefinition row = {"a", "cnn", 4, 2, Lattice::random(shape, 0.4, random())};
    const Lattice read = zoo_from("[" + definition_json(row) + "]").at(0).lattice;
    EXPECT_EQ(read.shape(), shape);
    EXPECT_EQ(read.mask(), row.lattice.mask());
  }
}

TEST(ZooFile, NamesTheKeyAtFault) {
  const auto second_row = [](const std::string& keys) {
    return R"([{"name": "a", "mixer": "gru", "lattice": [2]}, {"name": "b", "lattice": [2], )" +
           keys + "}]";
  };
  for (const auto& [keys, message] : std::vector<std::pair<std::string, std::string>>{
           {R"("width": 8)", "mixer: is missing"},
           {R"("mixer": "lsmt")", "mixer: 'lsmt' is unknown; did you mean lstm?"},
           {R"("mixer": 3)", "mixer: must be a string, not 3"},
           {R"("mixer": "gru", "widht": 8)", "widht: unknown key; did you mean width?"},
           {R"("mixer": "gru", "width": "8")", "width: must be a whole number"},
           {R"("mixer": "gru", "width": 8.5)", "width: must be a whole number"},
           {R"("mixer": "gru", "width": 4294967304)", "width: is too large"},
           {R"("mixer": "gru", "width": NaN)", "width: must be a whole number"},
           {R"("mixer": "gru", "depth": 0)", "depth: must be a whole number"},
           {R"("mixer": "gru", "depth": 1000000)", "depth: must be from 1"},
           {R"("mixer": "gru", "lr": "1e-4")", "lr: must be a number"},
           {R"("mixer": "gru", "lr": NaN)", "lr: must be a number"},
           {R"("mixer": "gru", "lr": 0)", "lr: must be above 0 and at most 1, not 0"},
           {R"("mixer": "gru", "lr": 30)", "lr: must be above 0 and at most 1, not 30"},
           {R"("mixer": "attention", "heads": 5)", "heads: "},
           {R"("mixer": "gru", "composition": "flat")", "composition: 'flat' is unknown"}}) {
    EXPECT_TRUE(is_refused(second_row(keys), "models[1]." + message));
  }
  EXPECT_TRUE(is_refused("[]", "models: must be a list of one or more rows"));
  EXPECT_TRUE(is_refused("[4]", "models[0]: must be an object"));
  EXPECT_TRUE(is_refused(R"({"model": []})", "model: unknown key; did you mean models?"));
  EXPECT_TRUE(is_refused(R"([{"name": "a")", "it is cut short"));
}

TEST(ZooFile, NamesTheMistakeInALattice) {
  for (const auto& [lattice, message] : std::vector<std::pair<std::string, std::string>>{
           {"7", ": must be a list of axis lengths"},
           {"[2, -1]", "[1]: must be a whole number"},
           {"[1, 1, 1, 1, 1, 1, 1, 1, 1]", ": a lattice has at most 8 axes"},
           {"[2000000000, 2000000000, 2000000000]", ": a lattice has at most"},
           {R"({"mask": "1"})", ".shape: is missing"},
           {R"({"shape": [2], "mask": []})", ".mask: has 0 cells, not 2"},
           {R"({"shape": [2], "mask": "00"})", ".mask: the mask leaves no cell present"},
           {R"({"shape": [2], "mask": "1x"})", ".mask: must be 0s, 1s and spaces"},
           {R"({"shape": [2], "mask": [1, 2]})", ".mask[1]: must be 0 or 1"},
           {R"({"shape": [2, 3], "mask": ["11", "11", "11"]})", ".mask: has 3 entries"},
           {R"({"shape": [2, 3], "mask": ["1111", "11"]})", ".mask[0]: has 4 cells, not 3"}}) {
    EXPECT_TRUE(is_refused(zoo_with_lattice(lattice), "models[0].lattice" + message));
  }
}

TEST(ZooFile, RefusesNamesThatCannotBeFolders) {
  for (const std::string& name :
       std::vector<std::string>{"", "..", ".previous", "x/y", "Manifest.json", "x,y", " x", "x\\n",
                                "x\\u0000y", "rank-0", "a.head", "A", std::string(129, 'x')}) {
    EXPECT_TRUE(is_refused(R"([{"name": "a", "mixer": "gru", "lattice": []},
                               {"mixer": "gru", "lattice": [], "name": ")" +
                               name + "\"}]",
                           "models[1].name: "))
        << name;
  }
}

}  // namespace
}  // namespace lockstep::run
