#pragma once

namespace lockstep {

class Device;

/// While this lives, LibTorch uses only algorithms that repeat their bits, in the whole process.
class Determinism {
 public:
  explicit Determinism(const Device& device);
  Determinism(const Determinism&) = delete;
  Determinism& operator=(const Determinism&) = delete;
  ~Determinism();

 private:
  bool was_on_;
  bool only_warned_;
  bool filled_memory_;
};

}  // namespace lockstep
