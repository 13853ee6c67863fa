#include "device/vendor_product.h"

#include <ATen/ops/from_blob.h>
#include <ATen/ops/mm.h>

#include "device/precision.h"

namespace lockstep {

void multiply_by_vendor(const kernels::SnappedProduct& product, c10::Device device) {
  const auto view = [&](const void* data, int rows, int columns, int stride, bool is_bf16) {
    return at::from_blob(const_cast<void*>(data), {rows, columns},
                         {is_bf16 ? 2 * stride : stride, 1},
                         at::device(device).dtype(is_bf16 ? at::kBFloat16 : at::kFloat));
  };
  // (count, steps)
  const auto factors = [&](const kernels::SnappedOperand& side, int count) {
    const auto [first, steps] = product.steps;
    return side.by_columns ? view(side.at(0, first), steps, count, side.numbers.stride, true).t()
                           : view(side.at(0, first), count, steps, side.numbers.stride, true);
  };
  const auto result = [&](const kernels::Matrix& matrix) {
    return view(matrix.data, product.rows, product.columns, matrix.stride, product.out.is_bf16);
  };
  const at::Tensor left = factors(product.left, product.rows);
  const at::Tensor right = factors(product.right, product.columns).t();
  // A library that splits the sum may add each piece to the output in turn, and round each time.
  at::Tensor sums = result(product.adds ? product.scratch : product.out.memory);
  const ExactSums exact;
  if (device.is_cpu()) {  // as the tests ask; LibTorch has no `out_dtype` there
    sums.copy_(left.to(at::kFloat).mm(right.to(at::kFloat)));
  } else if (product.out.is_bf16) {
    at::mm_out(sums, left, right);
  } else {
    at::mm_out(sums, left, right, at::kFloat);
  }
  if (product.adds) result(product.out.memory).add_(sums);
}

}  // namespace lockstep
