#pragma once

#include <utility>

#include "kernels/runner.h"

namespace lockstep::cases {

/// Hands every call to another runner, so that a test can change just one.
class ForwardingRunner : public kernels::Runner {
 public:
  explicit ForwardingRunner(std::shared_ptr<kernels::Runner> inner) : inner_(std::move(inner)) {}

  kernels::Tiling tiling() const override { return inner_->tiling(); }
  std::shared_ptr<void> allocate(size_t bytes) override { return inner_->allocate(bytes); }
  void clear(void* memory, size_t bytes) override { inner_->clear(memory, bytes); }
  void upload(void* to, const void* from, size_t bytes) override {
    inner_->upload(to, from, bytes);
  }
  void download(void* to, const void* from, size_t bytes) override {
    inner_->download(to, from, bytes);
  }
  void launch(const kernels::Launch& work) override { inner_->launch(work); }
  double spin_multiply_adds() override { return inner_->spin_multiply_adds(); }
  void rotate_tiles(int64_t shift) override { inner_->rotate_tiles(shift); }

 private:
  std::shared_ptr<kernels::Runner> inner_;
};

}  // namespace lockstep::cases
