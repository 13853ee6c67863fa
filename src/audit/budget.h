#pragma once

// How far an output may lie from its twin's. docs/audit.md gives the rule and its reasons.

#include "audit/call.h"

namespace lockstep::audit {

/// Half the gap between 1 and the next number of this type. Zero for integers.
double roundoff(at::ScalarType type);
/// The largest among these tensors' types.
double coarsest_roundoff(const Tensors& tensors);

/// As the call is made: it may be judged later, from a copy on the host.
void note_allowances(Call& call);

/// An element may be off by `relative` of its size, and by `absolute`.
struct Budget {
  double relative = 0;  // zero: it must be the twin's, rounded to its type
  double absolute = 0;
  double bias = 0;  // the mean relative error towards or away from zero; zero: not tested
};

/// `accumulated` is the most terms that an element adds up in place, where that is known.
Budget budget_for(const Call& call, const at::Tensor& output, double accumulated);

/// An output beside its twin's, both as contiguous reals on the CPU.
struct OutputPair {
  std::string name;
  at::ScalarType type;
  bool complex;                 // then the last dimension holds the two parts
  at::Tensor actual, expected;  // float64
  at::Tensor terms;  // how far roundings of the inputs move each element, over their size; optional
  Budget budget;
};

struct Distance {
  double share = 0;   // of the budget, of the worst element or of the bias; never NaN
  int64_t worst = 0;  // that element's flat index
  double allowed = 0;
  int64_t wrong = 0;       // how many are past their budget
  double bias = 0;         // as in `Budget`, if it is what `share` is of; negative towards zero
  bool overflows = false;  // the only wrong elements are not finite, on one side or the other
  bool has_nan = false, has_infinity = false;  // the output itself, rightly or not
};

/// What a script needs to find the same share, each of the output's shape.
struct Yardstick {
  at::Tensor expected;
  at::Tensor weights;  // the share is max |error × weight|, or for a bias |Σ error × weight|
};

Distance measure(const OutputPair& comparison, Yardstick* yardstick = nullptr);

}  // namespace lockstep::audit
