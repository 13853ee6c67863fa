#pragma once

namespace lockstep {

enum class Activation {
  kIdentity,
  kRelu,
  kGelu,  // the exact (erf) form
  kSilu,
  kSigmoid,
  kOneMinusSigmoid,
  kSoftplus,
  kTanh,
  kExp,
  kDecayRate,  // Mamba-3's max(f(x), 1e-4): f(x) = 1 + x from 0 up, and 1 / (1 − x) below
};

}  // namespace lockstep
