// References for the standard layers, each by the operator that PyTorch's own modules use.

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/conv1d.h>
#include <ATen/ops/fft_irfft.h>
#include <ATen/ops/fft_rfft.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/gru.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/lstm.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/softplus.h>

#include <algorithm>

#include "ops/reference.h"
#include "ops/reference_pass.h"

namespace lockstep {
namespace {

constexpr double kNormEpsilon = 1e-5;

at::Tensor shifted(const at::Tensor& x, int64_t offset) {
  const int64_t reach = std::clamp(offset, -x.size(1), x.size(1));
  const int64_t ahead = std::max<int64_t>(reach, 0);
  return at::constant_pad_nd(x, {0, 0, ahead - reach, ahead}).narrow(1, ahead, x.size(1));
}

at::Tensor apply(Activation kind, Value value) {
  at::Tensor x = tensor_of(value);
  switch (kind) {
    case Activation::kRelu:
      return ReferencePass::of(*value.pass).relu(x);
    case Activation::kGelu:
      return at::gelu(x);
    case Activation::kSilu:
      return at::silu(x);
    case Activation::kSigmoid:
      return x.sigmoid();
    case Activation::kOneMinusSigmoid:
      return (-x).sigmoid();
    case Activation::kSoftplus:
      return at::softplus(x, 1, 40);  // above 40 it is x even in float64
    case Activation::kTanh:
      return x.tanh();
    case Activation::kExp:
      return x.exp();
    case Activation::kDecayRate:  // `where` keeps the slope at 0 equal to 1
      return (1 + x).where(x >= 0, (1 + x.abs()).reciprocal()).clamp_min(1e-4);
    case Activation::kIdentity:
      break;
  }
  return x;
}

/// Views of one buffer, in the order that lets cuDNN use them where they are.
std::vector<at::Tensor> recurrent_weights(const Affine& input, const Affine& hidden, Value x) {
  std::vector<at::Tensor> weights{tensor_of(input.weight, x), tensor_of(hidden.weight, x),
                                  tensor_of(input.bias, x), tensor_of(hidden.bias, x)};
  std::vector<at::Tensor> flat;
  std::vector<int64_t> sizes;
  for (const at::Tensor& weight : weights) {
    flat.push_back(weight.flatten());
    sizes.push_back(weight.numel());
  }
  flat = at::cat(flat).split_with_sizes(sizes);
  for (size_t i = 0; i < weights.size(); ++i) weights[i] = flat[i].view(weights[i].sizes());
  return weights;
}

}  // namespace

at::Tensor causal_filter(const at::Tensor& x, const at::Tensor& kernel) {
  constexpr int64_t kMostDirectTaps = 16;
  const int64_t length = x.size(1);
  const int64_t taps = kernel.size(0);
  if (taps > kMostDirectTaps) {
    const auto spectrum = [&](const at::Tensor& signal, int64_t dimension) {
      return at::fft_rfft(signal.to(kernel.dtype()), length + taps, dimension);
    };
    return at::fft_irfft(spectrum(x, 1) * spectrum(kernel, 0), length + taps, 1)
        .narrow(1, 0, length);
  }
  const std::vector<at::Tensor> weights = kernel.unbind(0);
  at::Tensor y = x * weights[0];
  for (int64_t s = 1; s < taps; ++s) y = y + shifted(x, -s) * weights[s];
  return y;
}

namespace reference {

Value linear(Value x, const Affine& map) {
  return value_of(at::linear(tensor_of(x), tensor_of(map.weight, x), tensor_of(map.bias, x)), x);
}

Value normalize(Value x, const Affine& norm) {
  const at::Tensor weight = tensor_of(norm.weight, x);
  const at::Tensor in = tensor_of(x).to(weight.dtype());
  if (norm.bias) {
    return value_of(at::layer_norm(in, {x.width}, weight, tensor_of(norm.bias, x), kNormEpsilon),
                    x);
  }
  return value_of(in * ((in * in).mean(-1, true) + kNormEpsilon).rsqrt() * weight, x);
}

Value add(Value a, Value b) {
  return value_of(tensor_of(a) + tensor_of(b), a);
}

Value activate(Activation kind, Value x, std::optional<Value> factor) {
  const at::Tensor y = apply(kind, x);
  return value_of(factor ? tensor_of(*factor) * y : y, x);
}

std::vector<Value> split(Value x, const std::vector<int>& widths) {
  std::vector<Value> parts;
  for (const at::Tensor& part :
       tensor_of(x).split_with_sizes(Shape(widths.begin(), widths.end()), -1)) {
    parts.push_back(value_of(part, x));
  }
  return parts;
}

Value broadcast(const Param& param, Value like) {
  return value_of(tensor_of(param, like).flatten().expand({like.lines, like.length, -1}), like);
}

Value as_value(const Param& param, Pass& pass) {
  ReferencePass& reference = ReferencePass::of(pass);
  return reference.wrap(reference.tensor(param));
}

Value shift(Value x, int offset) {
  return value_of(shifted(tensor_of(x), offset), x);
}

Value convolve(Value x, const Affine& filter, int left_padding, int dilation) {
  const int64_t right_padding = (filter.weight.shape[2] - 1) * dilation - left_padding;
  const at::Tensor padded = at::constant_pad_nd(tensor_of(x).mT(), {left_padding, right_padding});
  const at::Tensor y = at::conv1d(padded, tensor_of(filter.weight, x), tensor_of(filter.bias, x), 1,
                                  at::IntArrayRef{0}, dilation);
  return value_of(y.mT().contiguous(), x);
}

Value convolve_depthwise(Value x, const Affine& filter) {
  const at::Tensor by_lag = tensor_of(filter.weight, x).squeeze(1).flip(1).t().contiguous();
  const at::Tensor y = causal_filter(tensor_of(x), by_lag);
  return value_of(filter.bias ? y + tensor_of(filter.bias, x) : y, x);
}

Value lstm(Value x, const Affine& input, const Affine& hidden) {
  // LibTorch chooses oneDNN by the input's type. Were autocast to narrow it only afterwards, a
  // processor without that type would fail.
  at::Tensor in = tensor_of(x);
  if (in.is_cpu()) in = in.to(ReferencePass::of(*x.pass).product_type());
  const at::Tensor zeros = in.new_zeros({1, x.lines, x.width});
  return value_of(std::get<0>(at::lstm(in, {zeros, zeros}, recurrent_weights(input, hidden, x),
                                       true, 1, 0.0, true, false, true)),
                  x);
}

Value gru(Value x, const Affine& input, const Affine& hidden) {
  const at::Tensor zeros = tensor_of(x).new_zeros({1, x.lines, x.width});
  return value_of(std::get<0>(at::gru(tensor_of(x), zeros, recurrent_weights(input, hidden, x),
                                      true, 1, 0.0, true, false, true)),
                  x);
}

Value attend(Value query, Value key, Value value, int heads) {
  const auto by_head = [&](Value x) {
    return tensor_of(x).unflatten(-1, {heads, -1}).transpose(1, 2).contiguous();
  };
  const at::Tensor y =
      at::scaled_dot_product_attention(by_head(query), by_head(key), by_head(value));
  return value_of(y.transpose(1, 2).flatten(2), query);
}

}  // namespace reference
}  // namespace lockstep
