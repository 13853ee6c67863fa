#include "engine/batches.h"

#include "engine/recipe.h"
#include "io/sha256.h"

namespace lockstep::engine {
namespace {

void append_scalars(std::vector<float>& slots, int step, double rate_factor) {
  const kernels::StepScalars scalars = recipe::step_scalars(step, rate_factor);
  slots.insert(slots.end(),
               {scalars.rate_factor, scalars.first_correction, scalars.second_correction});
}

}  // namespace

Batches::Batches(const Grid& grid, uint32_t run_seed, int steps)
    : rows_(grid.rows()), steps_(steps), stream_(run_seed + 1) {}

std::span<const float> Batches::draw(int count) {
  slots_.clear();
  for (int i = 0; i < count; ++i, ++step_) {
    slots_.resize(slots_.size() + rows_);
    stream_.fill_normal(std::span(slots_).last(rows_));
    append_scalars(slots_, step_, recipe::rate_factor(step_, steps_));
  }
  return slots_;
}

std::vector<float> repeated_batch(const Grid& grid, uint32_t stream_seed, int count) {
  std::vector<float> noise(grid.rows());
  RandomStream(stream_seed).fill_normal(noise);
  std::vector<float> slots;
  for (int step = 0; step < count; ++step) {
    slots.insert(slots.end(), noise.begin(), noise.end());
    append_scalars(slots, step, 1);
  }
  return slots;
}

std::string data_sha256(const Grid& grid, uint32_t run_seed, int steps) {
  io::Sha256 hash;
  hash.update(grid.lattice.mask().data(), sizeof(float) * grid.lattice.cells());
  Batches batches(grid, run_seed, steps);
  for (int step = 0; step < steps; ++step)
    hash.update(batches.draw(1).data(), sizeof(float) * grid.rows());
  return hash.hex_digest();
}

}  // namespace lockstep::engine
