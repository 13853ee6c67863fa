#include "opbench/shaped_cases.h"

#include <ATen/ops/_scaled_mm.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/rms_norm.h>
#include <ATen/ops/scaled_dot_product_attention.h>

namespace lockstep::opbench {
namespace {

constexpr double kNormEpsilon = 1e-5;

/// (m, k) by (n, k), as a linear layer's weight lies. It is the only layout that fp8 takes.
Plan matmul_plan(const NamedShape& shape, at::ScalarType type, bool /*on_cpu*/) {
  const int64_t m = shape.at("m"), n = shape.at("n"), k = shape.at("k");
  Plan plan{{{{m, k}, type}, {{n, k}, type}},
            {{m, n}, type},
            [](const Tensors& in) { return in[0].mm(in[1].t()); },
            2.0 * m * n * k};
  if (type != at::kFloat8_e4m3fn) return plan;
  if (n % 16 != 0 || k % 16 != 0) throw cases::UnfitSizes("16 must divide n and k");
  plan.operands.push_back({{}, at::kFloat});  // the scale of both factors
  plan.output.type = at::kBFloat16;
  plan.forward = [](const Tensors& in) {
    return at::_scaled_mm(in[0], in[1].t(), in[2], in[2], {}, {}, at::kBFloat16);
  };
  return plan;
}

/// Queries of (batch, heads, queries, head_width) on keys and values of (batch, kv_heads, keys,
/// head_width).
Plan attention_plan(const NamedShape& shape, int64_t queries, int64_t keys, bool causal,
                    at::ScalarType type, bool on_cpu) {
  const int64_t batch = shape.at("batch"), width = shape.at("head_width");
  const int64_t heads = shape.at("heads"), kv_heads = shape.at("kv_heads");
  if (heads % kv_heads != 0) throw cases::UnfitSizes("kv_heads must divide heads");
  const bool grouped = heads != kv_heads;
  const Outline query{{batch, heads, queries, width}, type};
  const Outline key{{batch, kv_heads, keys, width}, type};
  const Outline scores{{batch, heads, queries, keys}, type};
  const Outline repeated_key{{batch, heads, keys, width}, type};
  // A GPU has no kernel for grouped keys in fp32, so LibTorch repeats them and keeps the scores.
  const bool composed = grouped && !on_cpu && type == at::kFloat;
  return {{query, key, key},
          query,
          [=](const Tensors& in) {
            return at::scaled_dot_product_attention(in[0], in[1], in[2], {}, 0, causal, {},
                                                    grouped);
          },
          (causal ? 2 : 4) * scores.elements() * width,  // two products, half hidden if causal
          3 * (composed ? scores.bytes() + repeated_key.bytes() : query.bytes())};
}

Plan causal_attention_plan(const NamedShape& shape, at::ScalarType type, bool on_cpu) {
  Plan plan = attention_plan(shape, shape.at("length"), shape.at("length"), true, type, on_cpu);
  // Ours has a copy of the operands and the output, snapped and not, and their gradients.
  if (type == at::kBFloat16) plan.scratch_bytes += 3 * (plan.operand_bytes() + plan.output.bytes());
  return plan;
}

Plan decode_attention_plan(const NamedShape& shape, at::ScalarType type, bool on_cpu) {
  return attention_plan(shape, 1, shape.at("length"), false, type, on_cpu);
}

Plan layer_norm_plan(const NamedShape& shape, at::ScalarType type, bool /*on_cpu*/) {
  const Outline x{{shape.at("rows"), shape.at("width")}, type};
  const Outline row{{shape.at("width")}, type};
  return {{x, row, row}, x, [](const Tensors& in) {
            return at::layer_norm(in[0], in[1].sizes(), in[1], in[2], kNormEpsilon);
          }};
}

Plan rms_norm_plan(const NamedShape& shape, at::ScalarType type, bool on_cpu) {
  const Outline x{{shape.at("rows"), shape.at("width")}, type};
  return {{x, {{shape.at("width")}, type}},
          x,
          [](const Tensors& in) { return at::rms_norm(in[0], in[1].sizes(), in[1], kNormEpsilon); },
          kNotMeasured,
          on_cpu ? 6 * sizeof(float) * x.elements() : 0};  // a CPU composes it, in fp32
}

Plan softmax_plan(const NamedShape& shape, at::ScalarType type, bool /*on_cpu*/) {
  const Outline x{{shape.at("rows"), shape.at("width")}, type};
  return {{x}, x, [](const Tensors& in) { return in[0].softmax(1); }};
}

/// A loss for each row: their sum would overflow fp16, and a mean's gradient would underflow it.
Plan cross_entropy_plan(const NamedShape& shape, at::ScalarType type, bool /*on_cpu*/) {
  const int64_t rows = shape.at("rows"), classes = shape.at("classes");
  const Outline logits{{rows, classes}, type};
  return {{logits, {{rows}, at::kLong, classes}},
          {{rows}, type},
          [](const Tensors& in) {
            return at::cross_entropy_loss(in[0], in[1], {}, at::Reduction::None);
          },
          kNotMeasured,
          2 * logits.bytes()};  // the log-probabilities and their gradient
}

}  // namespace

double Outline::elements() const {
  double count = 1;
  for (const int64_t size : sizes) count *= static_cast<double>(size);
  return count;
}

double Plan::operand_bytes() const {
  double sum = 0;
  for (const Outline& operand : operands) sum += operand.bytes();
  return sum;
}

double Plan::gradient_bytes() const {
  double sum = 0;
  for (const Outline& operand : operands) sum += operand.classes == 0 ? operand.bytes() : 0;
  return sum;
}

const std::vector<ShapedCase>& shaped_cases() {
  static const std::vector<NamedSize> rows{{"rows", 256, 8192}, {"width", 512, 4096}};
  static const std::vector<ShapedCase> table{
      {.name = "matmul",
       .summary = "(m, k) by the transpose of (n, k)",
       .sizes = {{"m", 256, 4096}, {"n", 256, 4096}, {"k", 256, 4096}},
       .plan = matmul_plan,
       .has_fp8 = true},
      {.name = "causal_attention",
       .summary = "each token on those up to itself",
       .sizes = {{"batch", 1, 2},
                 {"heads", 4, 32},
                 {"kv_heads", 2, 8},
                 {"length", 128, 2048},
                 {"head_width", 64, 64}},
       .plan = causal_attention_plan,
       .has_fused = true},
      {.name = "decode_attention",
       .summary = "one token on a cache of that length",
       .sizes = {{"batch", 1, 8},
                 {"heads", 4, 32},
                 {"kv_heads", 2, 8},
                 {"length", 1024, 8192},
                 {"head_width", 64, 128}},
       .plan = decode_attention_plan,
       .has_backward = false},
      {"plain_layer_norm", "of each row, with weight and bias", rows, layer_norm_plan},
      {"plain_rms_norm", "of each row, with weight", rows, rms_norm_plan},
      {"softmax", "of each row", rows, softmax_plan},
      {"cross_entropy",
       "a loss for each row of logits",
       {{"rows", 64, 2048}, {"classes", 2048, 128256}},
       cross_entropy_plan},
  };
  return table;
}

}  // namespace lockstep::opbench
