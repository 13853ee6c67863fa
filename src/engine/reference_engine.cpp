#include <ATen/ops/_foreach_copy.h>
#include <ATen/ops/_foreach_mul.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>
#include <torch/csrc/autograd/autograd.h>

#include <algorithm>
#include <utility>

#include "device/device.h"
#include "device/precision.h"
#include "engine/engine.h"
#include "engine/flat_layout.h"
#include "engine/flat_tensor.h"
#include "engine/loss_scale.h"
#include "engine/reference_optimizer.h"
#include "ops/reference/pass.h"

namespace lockstep::engine {
namespace {

using Tensors = std::vector<at::Tensor>;

at::Tensor view_of(std::span<const float> values) {
  return at::from_blob(const_cast<float*>(values.data()), {std::ssize(values)}, at::kFloat);
}

template <class T>
std::vector<T> to_host(const at::Tensor& tensor) {
  const at::Tensor host = tensor.detach().cpu().contiguous();
  const auto copy = [&](const auto* data) { return std::vector<T>(data, data + host.numel()); };
  // Widened here, since MPS has no float64.
  return host.dtype() == at::kDouble ? copy(host.data_ptr<double>())
                                     : copy(host.to(at::kFloat).data_ptr<float>());
}

class ReferenceEngine final : public Engine {
 public:
  ReferenceEngine(const Model& model, const EngineSettings& settings,
                  const at::TensorOptions& options, Precision precision, kernels::Runner* uploader,
                  std::optional<GateReplay> replay)
      : Engine(model),
        settings_(settings),
        precision_(precision),
        uploader_(uploader),
        replay_(std::move(replay)),
        constants_(options),
        ring_(at::zeros({kFeedSlots, slot_size(settings.grid)}, options.dtype(at::kFloat))),
        cursor_(at::zeros({1}, options.dtype(at::kLong))),
        losses_(at::zeros({settings.loss_capacity}, options)) {
    for (const ParameterInfo& info : model.parameters) {
      weights_.push_back(at::zeros(info.shape, options).requires_grad_());
    }
    if (precision == Precision::kFp16) loss_scale_.emplace(options);
    segments_ = {{Part::kForward, "forward", [this] { forward(); }},
                 {Part::kBackward, "backward", [this] { backward(); }}};
    if (settings.slices > 0) {
      allocate_flat_gradient();
      segments_.back().run = [this] {
        backward();
        flatten_gradient();
      };
    }
    if (settings.objective == Objective::kOperator) return;
    if (options.dtype() == at::kFloat) optimizer_.emplace(weights_, model.parameters, model.lr);
    segments_.push_back({Part::kUpdate, "update", [this] { update(); }});
  }

  bool fused() const override { return false; }
  bool calls_libtorch() const override { return true; }
  double forward_flops() const override { return flops_; }
  std::vector<std::string> update_methods() const override {
    return {"fused AdamW", "foreach AdamW", "AdamW on strided tensors"};
  }
  void choose_update_method(size_t index) override {
    method_ = static_cast<ReferenceOptimizer::Method>(index);
  }

  FlatBuffers flat_buffers() override { return {{}, {}, &flat_}; }

  void restart(const Values& weights) override {
    for (size_t i = 0; i < weights_.size(); ++i) {
      weights_[i].detach().copy_(view_of(weights[i]).view(weights_[i].sizes()));
    }
    cursor_.zero_();
    if (optimizer_) optimizer_->restart();
    if (loss_scale_) loss_scale_->restart();
  }

  void resume(const OptimizerState& state) override { optimizer_->resume(state); }

  void feed(int first_step, std::span<const float> slots) override {
    const at::Tensor to =
        ring_.flatten().narrow(0, first_step % kFeedSlots * ring_.size(1), std::ssize(slots));
    if (uploader_ != nullptr)
      return uploader_->upload(to.data_ptr(), slots.data(), slots.size_bytes());
    to.copy_(view_of(slots));
  }

  std::vector<float> losses(int count) override {
    return to_host<float>(losses_.narrow(0, 0, count));
  }

  std::vector<double> read_one(Quantity quantity, size_t index) override {
    const Tensors& tensors = quantity == Quantity::kWeights        ? weights_
                             : quantity == Quantity::kGradients    ? gradients_
                             : quantity == Quantity::kFirstMoments ? optimizer_->first_moments()
                                                                   : optimizer_->second_moments();
    return to_host<double>(tensors.at(index));
  }

  std::vector<Observed> observations() override {
    std::vector<Observed> all;
    for (const auto& [layer, name, tensor] : observations_) {
      all.push_back({layer, name, to_host<double>(tensor)});
    }
    return all;
  }

 private:
  void allocate_flat_gradient() {
    constexpr int kAlignment = 16;  // floats; LibTorch's fused AdamW is slower on other addresses
    std::vector<int64_t> starts{0};
    for (const at::Tensor& weight : weights_) {
      starts.push_back(round_up(starts.back() + weight.numel(), kAlignment));
    }
    flat_.floats = losses_.new_zeros({sliced_size(starts.back(), settings_.slices)});
    for (size_t i = 0; i < weights_.size(); ++i) {
      flat_views_.push_back(
          flat_.floats.narrow(0, starts[i], weights_[i].numel()).view_as(weights_[i]));
    }
  }

  void flatten_gradient() {
    at::_foreach_copy_(flat_views_, gradients_);
    gradients_ = flat_views_;
    loss_ = flat_.floats[-1].copy_(loss_);
  }

  at::Tensor current_slot() const {
    return ring_.index_select(0, cursor_.remainder(kFeedSlots)).flatten();
  }

  void forward() {
    root_ = at::Tensor();  // frees the last pass before this one
    const Autocast autocast(ring_.device().type(), precision_);
    const at::ScalarType product_type = precision_ == Precision::kBf16   ? at::kBFloat16
                                        : precision_ == Precision::kFp16 ? at::kHalf
                                                                         : losses_.scalar_type();
    ReferencePass pass(settings_.grid, weights_, constants_, product_type,
                       settings_.objective != Objective::kTask, replay_ ? &*replay_ : nullptr);
    pass.on_layer = settings_.on_layer;
    if (settings_.objective == Objective::kOperator) {
      const Value output = model_.body(Value{&pass});
      pass.observe("output", output);
      root_ = tensor_of(output);
    } else {
      pass.batch = current_slot().narrow(0, 0, settings_.grid.floats());
      model_.task(pass);
      root_ = pass.root;
      loss_ = pass.loss;
    }
    observations_ = pass.observations();
    flops_ = pass.flops();
  }

  void backward() {
    if (settings_.objective == Objective::kOperator) return differentiate(root_.detach(), true);
    if (!loss_scale_) return differentiate({}, false);
    if (settings_.objective == Objective::kTask) {
      differentiate(loss_scale_->value(), false);
      gradients_ = at::_foreach_mul(gradients_, loss_scale_->value().reciprocal());
      return;
    }
    // Training skips a step that overflows. A check has no other, so it takes the highest scale
    // that does not: underflow would count against the device.
    const auto finite = [](const at::Tensor& x) { return x.isfinite().all().item<bool>(); };
    for (;; check_scale_ /= 8) {
      differentiate(loss_.new_full({}, check_scale_), true);
      if (check_scale_ < 1 || std::all_of(gradients_.begin(), gradients_.end(), finite)) break;
    }
    gradients_ = at::_foreach_mul(gradients_, 1 / check_scale_);
  }

  void differentiate(const at::Tensor& seed, bool keep_graph) {
    gradients_ = torch::autograd::grad({root_}, weights_, {seed}, keep_graph, false, true);
    for (size_t i = 0; i < weights_.size(); ++i) {
      // `_fused_adamw_` goes wrong on strides that differ from the weight's.
      gradients_[i] = gradients_[i].defined() ? gradients_[i].contiguous()
                                              : at::zeros(weights_[i].sizes(), losses_.options());
    }
  }

  void update() {
    if (settings_.on_layer) settings_.on_layer("update");
    if (optimizer_) {
      const at::Tensor rate_factor = current_slot()[settings_.grid.floats()];
      const at::Tensor skipped =
          optimizer_->update(gradients_, rate_factor, method_, loss_scale_.has_value());
      if (loss_scale_) loss_scale_->adjust(skipped);
    }
    losses_.scatter_(0, cursor_.remainder(settings_.loss_capacity), loss_.view({1}));
    cursor_.add_(1);
  }

  EngineSettings settings_;
  Precision precision_;
  kernels::Runner* uploader_;  // copies without waiting for the device; may be null
  std::optional<GateReplay> replay_;
  Constants constants_;
  at::Tensor ring_, cursor_, losses_;
  Tensors weights_, gradients_;
  FlatTensor flat_;  // with `EngineSettings::slices`
  Tensors flat_views_;
  at::Tensor root_;  // of the backward pass
  at::Tensor loss_;
  std::optional<ReferenceOptimizer> optimizer_;
  ReferenceOptimizer::Method method_ = ReferenceOptimizer::Method::kFused;
  std::optional<LossScale> loss_scale_;
  double check_scale_ = 0x1p18;  // in place of `loss_scale_`, under `Objective::kCheck`
  std::vector<ReferencePass::Observation> observations_;
  double flops_ = 0;
};

}  // namespace

std::unique_ptr<Engine> make_reference_engine(const Model& model, const EngineSettings& settings,
                                              const Device& device, Precision precision) {
  return std::make_unique<ReferenceEngine>(model, settings,
                                           at::device(device.id()).dtype(at::kFloat), precision,
                                           device.runner(), std::nullopt);
}

std::unique_ptr<Engine> make_float64_engine(const Model& model, const EngineSettings& settings,
                                            const std::vector<Observed>& other_pass,
                                            double gate_margin) {
  GateReplay replay{{}, gate_margin};
  for (const Observed& seen : other_pass) {
    if (seen.is_gates()) replay.gates[seen.name] = at::tensor(seen.values, at::kDouble);
  }
  return std::make_unique<ReferenceEngine>(
      model, settings, at::dtype(at::kDouble), Precision::kFp32, nullptr,
      replay.gates.empty() ? std::nullopt : std::optional(std::move(replay)));
}

}  // namespace lockstep::engine
