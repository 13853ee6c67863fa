#pragma once

// The host's share of S4: where its modes start, and its one conversion of C. All in double, from
// + − × ÷ √ alone, so that no LAPACK or libm can change a bit.

#include <complex>
#include <vector>

namespace lockstep {

using ComplexDouble = std::complex<double>;

struct LegsMode {
  double frequency;  // −θ
  ComplexDouble b;   // before its clamp
};

/// The state/2 modes of HiPPO-LegS, highest frequency first; see docs/models.md.
std::vector<LegsMode> legs_modes(int state);

/// C·(I − Āᴸ) for one feature. Each vector holds the modes without their conjugates.
std::vector<ComplexDouble> truncate_output(std::vector<ComplexDouble> c,
                                           const std::vector<ComplexDouble>& lambda,
                                           const std::vector<ComplexDouble>& p, double step,
                                           int length);

}  // namespace lockstep
