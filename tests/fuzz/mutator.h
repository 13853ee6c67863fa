#pragma once

// A small seeded mutation fuzzer. Built with the sanitizers, it fails on any crash, leak, undefined
// behaviour, or exception other than `Error`.

#include <cstdint>
#include <cstdio>
#include <functional>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "lockstep/error.h"

namespace lockstep::testing {

class Mutator {
 public:
  /// `tokens` are byte strings that mean something in the format.
  explicit Mutator(std::vector<std::string> tokens) : tokens_(std::move(tokens)) {}

  size_t below(size_t bound) { return generator_() % bound; }

  std::string mutate(std::string bytes) {
    for (size_t edits = 1 + below(3); edits > 0 && !bytes.empty(); --edits) {
      const size_t at = below(bytes.size());
      const std::string& token = tokens_[below(tokens_.size())];
      switch (below(7)) {
        case 0:
          bytes[at] = static_cast<char>(bytes[at] ^ (1 << below(8)));
          break;
        case 1:
          bytes[at] = static_cast<char>(below(256));
          break;
        case 2:
          bytes.erase(at, 1 + below(16));
          break;
        case 3:
          bytes.insert(at, token);
          break;
        case 4:
          bytes.replace(at, token.size(), token);
          break;
        case 5:
          bytes.insert(at, bytes.substr(below(bytes.size()), below(64)));
          break;
        default:
          bytes.resize(below(4) == 0 ? at : bytes.size());
      }
    }
    return bytes;
  }

 private:
  std::vector<std::string> tokens_;
  std::mt19937_64 generator_{20260803};
};

/// Runs `attempt` as often as the first argument says. Unless some inputs are read and some are
/// refused, the mutations are not reaching the reader, and that fails too.
inline int fuzz(int argc, char** argv, const std::function<void()>& attempt) {
  const int64_t iterations = argc > 1 ? std::stoll(argv[1]) : 3000;
  int64_t refused = 0;
  for (int64_t i = 0; i < iterations; ++i) {
    try {
      attempt();
    } catch (const Error&) {
      ++refused;
    }
  }
  std::puts((std::to_string(refused) + " of " + std::to_string(iterations) + " refused").c_str());
  return refused > 0 && refused < iterations ? 0 : 1;
}

}  // namespace lockstep::testing
