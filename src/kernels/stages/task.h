#pragma once

#include "kernels/tile.h"

namespace lockstep::kernels {

/// A ring of steps' inputs on the device. `*cursor` counts steps, so one graph serves them all.
struct FeedSlots {
  const float* ring;  // (slots, slot_size)
  int64_t* cursor;
  int slots, slot_size;

  LOCKSTEP_INLINE const float* current() const {
    return ring + static_cast<int64_t>(static_cast<int>(*cursor) % slots) * slot_size;
  }
};

/// input = noise·mask, and target = cumsum(noise)·mask along the last axis.
struct MakeBatch {
  FeedSlots feed;
  const float* mask;
  Matrix input, target;  // (rows, 1)
  int cells, length;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    const float* noise = feed.current();
    team.each_scalar(team.tile.rows, [&](int row) {
      const int cell = team.tile.first_row + row;
      float sum = 0.0F;
      LOCKSTEP_PIPELINE
      for (int i = cell - cell % length; i <= cell; ++i) sum = sum + noise[i];
      const float present = mask[cell % cells];
      *team.rows(input)[row] = noise[cell] * present;
      *team.rows(target)[row] = sum * present;
    });
  }
};

/// Each row's share of the mean squared error, and its gradient. An absent target is zeros.
struct SquaredError {
  Matrix prediction, target, terms, d_prediction;
  int width;
  float share;  // 1 / elements

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    team.each(team.tile.rows, [&](int row) {
      typename Team::Vec squares = 0.0F;
      team.across(width, [&](auto lanes) {
        const auto error = lanes.load(team.rows(prediction)[row]) -
                           lanes.load_if(target.present(), team.rows(target)[row]);
        squares = mul_add(error, error, squares);
        lanes.store(team.rows(d_prediction)[row], error * (2.0F * share));
      });
      team.store_once(team.rows(terms)[row], team.sum_lanes(squares) * share);
    });
  }
};

/// Logs the step's loss, hands its scalars to the optimizer, and moves the cursor on. One row.
struct EndBatch {
  FeedSlots feed;
  const float* loss;
  float* losses;  // a ring of `capacity`
  float* scalars;
  int capacity, scalar_count;  // the scalars end each slot

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    team.each_scalar(1, [&](int /*row*/) {
      const float* from = feed.current() + feed.slot_size - scalar_count;
      for (int i = 0; i < scalar_count; ++i) scalars[i] = from[i];
      losses[static_cast<int>(*feed.cursor) % capacity] = *loss;
      *feed.cursor += 1;
    });
  }
};

}  // namespace lockstep::kernels
