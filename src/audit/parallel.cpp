#include "audit/parallel.h"

#include <ATen/Parallel.h>
#include <ATen/TensorIterator.h>
#include <ATen/ops/empty.h>

#include <atomic>

namespace lockstep::audit {

void in_parallel(int64_t count, const std::function<void(int64_t)>& work) {
  if (count == 1) return work(0);
  // Only an iterator reaches the threads: `at::parallel_for` is serial in a program built without
  // OpenMP.
  std::atomic<int64_t> next = 0;
  const at::Tensor one_each = at::empty({at::get_num_threads()}, at::kByte);
  at::TensorIterator::borrowing_nullary_op(one_each).for_each(
      [&](char** /*data*/, const int64_t* /*strides*/, int64_t /*inner*/, int64_t /*outer*/) {
        for (int64_t i = next++; i < count; i = next++) work(i);
      },
      /*grain_size=*/1);
}

}  // namespace lockstep::audit
