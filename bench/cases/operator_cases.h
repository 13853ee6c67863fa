#pragma once

// The one table of operator cases, which serves both the tests and opbench. A case is a model
// whose parameters are the operator's inputs and weights, run under `Objective::kOperator`.

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "checks/live/agreement.h"

namespace lockstep::cases {

/// Operators on lines take those of the time axis: batch × cells lines of `t_len` positions.
struct Sizes {
  Grid grid;
  int width = 32;
  int state = 16;
  int heads = 4;
};

/// "192x6x32": lines, length and width.
std::string describe(const Sizes& sizes);

/// Thrown for sizes at which a case is not defined, such as heads that do not divide the width.
class UnfitSizes : public Error {
 public:
  using Error::Error;
};

class Operands;
using Body = std::function<Value(Pass&)>;

struct OperatorCase {
  std::string name;
  std::string summary;
  std::function<Body(const Operands&)> make;
};

const std::vector<OperatorCase>& operator_cases();

/// A case at one size, with its values drawn.
struct Instance {
  Model model;
  engine::EngineSettings settings;
};

Instance instantiate(const OperatorCase& operator_case, const Sizes& sizes, uint32_t seed);

/// One forward and backward pass, from the instance's values.
checks::PassResult run_instance(const Instance& instance, engine::Engine& engine);

checks::PassResult float64_pass(const Instance& instance);

/// Judges the output and every gradient.
PathCheck judge(const Instance& instance, const checks::PassResult& got,
                const checks::PassResult& want,
                const checks::PassBudget& budget = checks::kFp32Budget);

}  // namespace lockstep::cases
