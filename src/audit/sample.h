#pragma once

// The table need not say which operators work row by row. If a sample of the inputs' rows gives the
// same rows of the outputs, this one does. If not, nothing follows, and more of it must be judged.

#include "audit/trial.h"

namespace lockstep::audit {

/// Of its largest tensor, not counting a backend's scratch space.
int64_t most_elements(const Call& call, const std::vector<Output>& outputs);

/// Whether it is so large that a sample is tried first.
bool is_sampled(int64_t elements);
bool is_sampled(const Call& call, const std::vector<Output>& outputs);

/// How many leading dimensions of `first` are cut without a change of meaning. Kernels trust that
/// their sizes fit, and may crash: grouped heads divide by their ratio, and indices go unchecked.
int64_t dimensions_to_cut(const Call& call, const at::Tensor& first);

/// Takes some of a tensor's dimension `own`, which matches dimension `d` of the first output.
using Rows = std::function<at::Tensor(const at::Tensor&, int64_t own, int64_t d)>;

/// Cuts every tensor where it is as long as the first output, and any argument that gives that
/// output's sizes.
Part cut_alike(const Call& call, const at::Tensor& first, int64_t dimensions, const Rows& rows);

/// The judgement of the smallest sample that clearly passes, if any does.
std::optional<Judgement> judge_sample(const Call& call, const std::vector<Output>& outputs);

}  // namespace lockstep::audit
