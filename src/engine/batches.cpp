#include "engine/batches.h"

#include "engine/recipe.h"
#include "engine/tokens.h"
#include "io/sha256.h"

namespace lockstep::engine {
namespace {

void append_scalars(std::vector<float>& slots, int step, double rate_factor) {
  const kernels::StepScalars scalars = recipe::step_scalars(step, rate_factor);
  slots.insert(slots.end(),
               {scalars.rate_factor, scalars.first_correction, scalars.second_correction});
}

void fill_batch(const Grid& grid, RandomStream& stream, std::span<float> batch) {
  grid.vocabulary > 0 ? fill_tokens(grid, stream, batch) : stream.fill_normal(batch);
}

}  // namespace

Batches::Batches(const Grid& grid, uint32_t run_seed, int steps, int shards)
    : grid_(grid),
      steps_(steps),
      shards_(shards),
      first_seed_(run_seed + 1),
      stream_(first_seed_) {}

void Batches::append(int step, int shard) {
  if (shards_ > 1) {
    constexpr uint32_t kStride = 0x9E3779B9;  // odd, and far from the seeds of nearby runs
    stream_ = RandomStream(first_seed_ + kStride * (static_cast<uint32_t>(step) * shards_ + shard));
  }
  slots_.resize(slots_.size() + grid_.floats());
  fill_batch(grid_, stream_, std::span(slots_).last(grid_.floats()));
  append_scalars(slots_, step, recipe::rate_factor(step, steps_));
}

std::span<const float> Batches::draw(int count) {
  slots_.clear();
  for (int i = 0; i < count; ++i) append(step_++, 0);
  return slots_;
}

std::span<const float> Batches::of_shard(int step, int shard) {
  slots_.clear();
  append(step, shard);
  return slots_;
}

std::vector<float> repeated_batch(const Grid& grid, uint32_t stream_seed, int count) {
  std::vector<float> batch(grid.floats());
  RandomStream stream(stream_seed);
  fill_batch(grid, stream, batch);
  std::vector<float> slots;
  for (int step = 0; step < count; ++step) {
    slots.insert(slots.end(), batch.begin(), batch.end());
    append_scalars(slots, step, 1);
  }
  return slots;
}

std::string data_sha256(const Grid& grid, uint32_t run_seed, int steps, int shards) {
  io::Sha256 hash;
  hash.update(grid.lattice.mask().data(), sizeof(float) * grid.lattice.cells());
  Batches batches(grid, run_seed, steps, shards);
  for (int step = 0; step < steps; ++step)
    hash.update(batches.draw(1).data(), sizeof(float) * grid.floats());
  return hash.hex_digest();
}

}  // namespace lockstep::engine
