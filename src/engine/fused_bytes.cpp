#include <stdexcept>

#include "engine/engine.h"

namespace lockstep::engine {
namespace {

/// Its addresses are never followed.
class CountingRunner final : public kernels::Runner {
 public:
  explicit CountingRunner(const kernels::Tiling& tiling) : tiling_(tiling) {}

  int64_t bytes() const { return bytes_; }

  kernels::Tiling tiling() const override { return tiling_; }
  std::shared_ptr<void> allocate(size_t bytes) override {
    bytes_ += static_cast<int64_t>(bytes);
    return std::make_shared<float>();
  }
  void clear(void* /*memory*/, size_t /*bytes*/) override {}
  void upload(void* /*to*/, const void* /*from*/, size_t /*bytes*/) override {}
  void download(void* /*to*/, const void* /*from*/, size_t /*bytes*/) override { refuse(); }
  void launch(const kernels::Launch& /*work*/) override { refuse(); }
  double spin_multiply_adds() override { refuse(); }

 private:
  [[noreturn]] static void refuse() { throw std::logic_error("a counting runner cannot run"); }

  kernels::Tiling tiling_;
  int64_t bytes_ = 0;
};

}  // namespace

int64_t fused_bytes(const Model& model, const EngineSettings& settings,
                    const kernels::Tiling& tiling) {
  CountingRunner counter(tiling);
  make_fused_engine(model, settings, counter);
  return counter.bytes();
}

}  // namespace lockstep::engine
