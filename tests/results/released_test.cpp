#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "results/manifest_file.h"
#include "support/scratch_directory.h"

namespace lockstep::results {
namespace {

TEST(ReleasedManifests, AreReadWhole) {
  int count = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(LOCKSTEP_TEST_DATA)) {
    if (entry.path().filename() != kManifestFile) continue;
    ++count;
    const auto stored = nlohmann::json::parse(testing::contents_of(entry.path()));
    const auto again = nlohmann::json::parse(manifest_text(read_manifest(entry.path())));
    for (const nlohmann::json& change : nlohmann::json::diff(stored, again)) {
      const nlohmann::json::json_pointer place(change["path"].get<std::string>());
      if (change["op"] == "add") continue;
      ASSERT_EQ(change["op"], "replace") << entry.path() << place.to_string();
      // A probe's times are kept as its rate.
      ASSERT_TRUE(stored[place].is_number_float() && again[place].is_number())
          << entry.path() << change;
      EXPECT_DOUBLE_EQ(stored[place].get<double>(), again[place].get<double>()) << change;
    }
  }
  EXPECT_GE(count, 11);
}

}  // namespace
}  // namespace lockstep::results
