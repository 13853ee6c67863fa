#include "kernels/cuda/check.h"
#include "kernels/cuda/unit_kernel.h"

namespace lockstep::kernels::cuda {
namespace {

/// Two fp16 or bf16 numbers, or one of TF32: finite, with any sign and fraction.
[[maybe_unused]] __device__ uint32_t packed_reals(UnitLane& lane) {
  return (lane.word() & 0x87FF87FFU) | 0x38003800U;
}

/// One matrix instruction with sums in float32. Its name must be a literal, hence the macro.
#define LOCKSTEP_MMA(SHAPE_AND_TYPES)                                                  \
  {                                                                                    \
    float sums[] = {lane.single(), lane.single(), lane.single(), lane.single()};       \
    const uint32_t x[] = {packed_reals(lane), packed_reals(lane), packed_reals(lane)}; \
    asm volatile("mma.sync.aligned." SHAPE_AND_TYPES                                   \
                 " {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"                       \
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])          \
                 : "r"(x[0]), "r"(x[1]), "r"(x[2]));                                   \
    lane.note(sums[0], sums[1], sums[2], sums[3]);                                     \
  }

/// For each architecture, the types that `CardTraits::mma` lists.
__device__ void multiply_matrices([[maybe_unused]] UnitLane& lane) {
#if __CUDA_ARCH__ >= 750
  LOCKSTEP_MMA("m16n8k8.row.col.f32.f16.f16.f32")
  uint32_t whole[] = {lane.word(), lane.word(), lane.word(), lane.word()};
  asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0,%1}, {%2}, {%3}, {%0,%1};"
               : "+r"(whole[0]), "+r"(whole[1])
               : "r"(whole[2]), "r"(whole[3]));
  lane.note(whole[0], whole[1]);
#elif __CUDA_ARCH__ >= 700
  float sums[8];
  for (float& sum : sums) sum = lane.single();
  const uint32_t x[] = {packed_reals(lane), packed_reals(lane), packed_reals(lane),
                        packed_reals(lane)};
  asm volatile(
      "mma.sync.aligned.m8n8k4.row.col.f32.f16.f16.f32"
      " {%0,%1,%2,%3,%4,%5,%6,%7}, {%8,%9}, {%10,%11}, {%0,%1,%2,%3,%4,%5,%6,%7};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]), "+f"(sums[4]), "+f"(sums[5]),
        "+f"(sums[6]), "+f"(sums[7])
      : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]));
  for (const float sum : sums) lane.note(sum);
#endif
#if __CUDA_ARCH__ >= 800
  LOCKSTEP_MMA("m16n8k8.row.col.f32.bf16.bf16.f32")
  LOCKSTEP_MMA("m16n8k4.row.col.f32.tf32.tf32.f32")
  double wide[] = {lane.twice(), lane.twice(), lane.twice(), lane.twice()};
  asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
               : "+d"(wide[0]), "+d"(wide[1])
               : "d"(wide[2]), "d"(wide[3]));
  lane.note(wide[0], wide[1]);
#endif
}

__device__ void call_special_functions(UnitLane& lane) {
  const float x = lane.single();
  lane.note(__expf(x), __log2f(fabsf(x)), __sinf(x), __cosf(x), rsqrtf(fabsf(x)), __fdividef(1, x));
}

/// The block writes all of its shared memory, and each warp reads all of it.
__device__ uint32_t hash_shared_memory(UnitLane lane, uint32_t seed, int words) {
  extern __shared__ uint32_t shared[];
  for (int pass = 0; pass < 2; ++pass) {
    __syncthreads();
    for (int i = threadIdx.x; i < words; i += blockDim.x) shared[i] = local_word(seed, pass, i);
    __syncthreads();
    for (int i = threadIdx.x % kUnitLanes; i < words; i += kUnitLanes) lane.note(shared[i]);
  }
  return lane.hash();
}

__global__ void work_units(uint32_t seed, int local_words, UnitReport* reports) {
  const UnitLane start(seed, threadIdx.x % kUnitLanes);
  UnitReport report;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(report.place));
  hash_arithmetic(start, report.hashes);
  report.hashes[kLocalMemory] = hash_shared_memory(start, seed, local_words);
  report.hashes[kSpecialFunctions] =
      hash_of(start, [](UnitLane& lane) { call_special_functions(lane); });
  report.hashes[kMatrix] = hash_of(start, [](UnitLane& lane) { multiply_matrices(lane); });
  for (uint32_t& hash : report.hashes) {
    for (int reach = 1; reach < kUnitLanes; reach *= 2) hash += __shfl_xor_sync(~0U, hash, reach);
  }
  if (threadIdx.x % kUnitLanes == 0) {
    reports[(blockIdx.x * blockDim.x + threadIdx.x) / kUnitLanes] = report;
  }
}

}  // namespace

int unit_code_version() {
  cudaFuncAttributes attributes{};
  check_cuda(cudaFuncGetAttributes(&attributes, work_units));
  return attributes.ptxVersion;
}

void launch_unit_work(uint32_t seed, int blocks, int warps, int local_words, UnitReport* reports,
                      cudaStream_t stream) {
  const int bytes = local_words * static_cast<int>(sizeof(uint32_t));
  check_cuda(cudaFuncSetAttribute(work_units, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
  work_units<<<blocks, warps * kUnitLanes, bytes, stream>>>(seed, local_words, reports);
  check_cuda(cudaGetLastError());
}

}  // namespace lockstep::kernels::cuda
