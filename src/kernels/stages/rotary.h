#pragma once

// Mamba-3's rotation of keys and queries. The first half of a head's features turn in pairs.
// Lanes 2j and 2j + 1 hold the angles −θⱼ and θⱼ, which makes the turn x·cos + swap(x)·sin.

#include "kernels/math/elementary.h"
#include "kernels/tile.h"

namespace lockstep::kernels {

struct RotaryShape {
  int heads, width, length;
};

struct Rotate {
  Matrix in[2];          // (rows, width): the key and the query, shared by the heads
  const float* bias[2];  // (heads, width)
  Matrix out[2];         // (rows, heads·width)
  Matrix turn;           // (rows, width/4), in half turns per unit of Δ
  Matrix delta;          // (rows, heads)
  Matrix speed;          // (rows, width/2), saved: ∓π·turn
  Matrix sin, cos;       // (rows, heads·width/2), saved
  RotaryShape shape;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    using Vec = typename Team::Vec;
    const int half = shape.width / 2;
    const Rows speeds = team.rows(speed);
    team.each_scalar(team.tile.rows, half / 2, [&](int row, int j) {
      const float angle = kPi * team.rows(turn)[row][j];
      speeds[row][2 * j] = -angle;
      speeds[row][2 * j + 1] = angle;
    });
    team.sync();
    team.each_vector(
        small_quotient(team.tile.rows, shape.length) * shape.heads, half,
        [&](int item, auto lanes) {
          const int head = item % shape.heads;
          const int line = item / shape.heads * shape.length;
          const int column = head * shape.width;
          Vec theta = 0.0F;
          for (int row = line; row < line + shape.length; ++row) {
            theta = mul_add(lanes.load(speeds[row]), team.rows(delta)[row][head], theta);
            const auto angle = sincos(theta);
            LOCKSTEP_UNROLL
            for (int side = 0; side < 2; ++side) {
              const float* x = team.rows(in[side])[row];
              float* y = team.rows(out[side])[row] + column;
              const Vec turning = lanes.load(x) + lanes.load(bias[side] + column);
              const Vec still = lanes.load(x + half) + lanes.load(bias[side] + column + half);
              lanes.store(y, mul_add(turning, angle.cos, team.swap_pairs(turning) * angle.sin));
              lanes.store(y + half, still);
            }
            lanes.store(team.rows(sin)[row] + head * half, angle.sin);
            lanes.store(team.rows(cos)[row] + head * half, angle.cos);
          }
        });
  }
};

struct RotateBackward {
  Matrix out[2], d_out[2];
  Matrix bias_terms[2];  // (rows, heads·width): the gradients before the turn
  Matrix d_in[2];
  Matrix delta, speed, sin, cos;
  Matrix d_increment;  // (rows, heads·width/2) scratch: of each position's step in angle
  Matrix d_turn, d_delta;
  RotaryShape shape;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    turn_back(team);
    team.sync();
    const int half = shape.width / 2;
    const Rows increments = team.rows(d_increment);
    team.each_vector(team.tile.rows, shape.width, [&](int row, auto lanes) {
      LOCKSTEP_UNROLL
      for (int side = 0; side < 2; ++side) {
        const Rows per_head{team.rows(bias_terms[side])[row], shape.width};
        lanes.store(team.rows(d_in[side])[row], lanes.sum_rows(per_head, shape.heads));
      }
    });
    team.each(team.tile.rows, shape.heads, [&](int row, int head) {
      team.store_once(team.rows(d_delta)[row] + head,
                      dot(team, increments[row] + head * half, team.rows(speed)[row], half));
    });
    team.each_scalar(team.tile.rows, half / 2, [&](int row, int j) {
      float sum = 0.0F;
      for (int head = 0; head < shape.heads; ++head) {
        const float* pair = increments[row] + head * half + 2 * j;
        sum = sum + (pair[1] - pair[0]) * team.rows(delta)[row][head];
      }
      team.rows(d_turn)[row][j] = kPi * sum;
    });
  }

  template <class Team>
  LOCKSTEP_INLINE void turn_back(Team& team) const {
    using Vec = typename Team::Vec;
    const int half = shape.width / 2;
    team.each_vector(small_quotient(team.tile.rows, shape.length) * shape.heads, half,
                     [&](int item, auto lanes) {
                       const int head = item % shape.heads;
                       const int line = item / shape.heads * shape.length;
                       const int column = head * shape.width;
                       Vec d_theta = 0.0F;
                       for (int row = line + shape.length - 1; row >= line; --row) {
                         const Vec sine = lanes.load(team.rows(sin)[row] + head * half);
                         const Vec cosine = lanes.load(team.rows(cos)[row] + head * half);
                         LOCKSTEP_UNROLL
                         for (int side = 0; side < 2; ++side) {
                           const float* dy = team.rows(d_out[side])[row] + column;
                           float* dx = team.rows(bias_terms[side])[row] + column;
                           const Vec turning = lanes.load(dy);
                           const Vec still = lanes.load(dy + half);
                           const Vec turned = lanes.load(team.rows(out[side])[row] + column);
                           d_theta = mul_add(turning, team.swap_pairs(turned), d_theta);
                           lanes.store(dx,
                                       mul_add(turning, cosine, team.swap_pairs(turning * sine)));
                           lanes.store(dx + half, still);
                         }
                         lanes.store(team.rows(d_increment)[row] + head * half, d_theta);
                       }
                     });
  }
};

}  // namespace lockstep::kernels
