#include <stdexcept>

#include "fuzz/mutator.h"
#include "results/manifest_file.h"
#include "support/sample_run.h"

namespace lockstep::testing {
namespace {

std::string as_utf16(const std::string& ascii) {
  std::string bytes = "\xFF\xFE";
  for (const char character : ascii) {
    bytes += {character, '\0'};
  }
  return bytes;
}

/// Puts `token` where the value of one key was, which keeps the text valid JSON more often than
/// not.
std::string with_value_replaced(std::string text, const std::string& token, Mutator& mutator) {
  const size_t colon = text.find(": ", mutator.below(text.size()));
  if (colon != std::string::npos) {
    text.replace(colon + 1, text.find_first_of(",\n", colon) - colon - 1, token);
  }
  return text;
}

int run(int argc, char** argv) {
  StoredRun seed = sample_run({"lstm"});
  seed.rank = RankRecord{"srun", 1, 1, 2};
  seed.steps = 3;
  seed.models[0].training.losses.resize(3);
  const std::string text = results::manifest_text(seed.read());
  const std::vector<std::string> tokens = {"NaN",
                                           "-Infinity",
                                           "null",
                                           "true",
                                           "[]",
                                           "{}",
                                           "[[1]]",
                                           "\"\"",
                                           "\"\\ud800\"",
                                           "1e999",
                                           "1e300",
                                           "-1",
                                           "0.5",
                                           "18446744073709551615",
                                           "-9223372036854775808",
                                           "\\",
                                           "\"",
                                           "\xD8\xD8",
                                           "\xF0\x9F"};
  Mutator mutator(tokens);
  return fuzz(argc, argv, [&] {
    const std::string bytes =
        mutator.below(2) == 0
            ? with_value_replaced(text, tokens[mutator.below(tokens.size())], mutator)
            : mutator.mutate(mutator.below(4) == 0 ? as_utf16(text) : text);
    // Whatever is read must survive being written and read again. The first writing turns absent
    // figures into nulls, which the next reading holds against the model.
    std::string rewritten = results::manifest_text(results::parse_manifest(bytes, "fuzzed.json"));
    try {
      rewritten = results::manifest_text(results::parse_manifest(rewritten, "rewritten.json"));
      if (results::manifest_text(results::parse_manifest(rewritten, "rewritten.json")) ==
          rewritten) {
        return;
      }
    } catch (const Error& error) {
      throw std::logic_error(error.what());
    }
    throw std::logic_error("this changed on being read again: " + rewritten);
  });
}

}  // namespace
}  // namespace lockstep::testing

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): that is a finding
  return lockstep::testing::run(argc, argv);
}
