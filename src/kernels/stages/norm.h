#pragma once

#include "kernels/tile.h"

namespace lockstep::kernels {

/// Layer norm over a row; without a bias, RMS norm.
struct Normalize {
  Matrix in, out;
  Matrix moments;  // (rows, 2): the mean and 1/σ
  const float* weight;
  const float* bias;
  int width;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    using Vec = typename Team::Vec;
    const Rows x = team.rows(in);
    const Rows y = team.rows(out);
    const Rows saved = team.rows(moments);
    const float share = 1.0F / static_cast<float>(width);
    team.each(team.tile.rows, [&](int row) {
      Vec sum = 0.0F;
      if (bias != nullptr) team.across(width, [&](auto lanes) { sum = sum + lanes.load(x[row]); });
      const float mean = team.sum_lanes(sum) * share;
      Vec squares = 0.0F;
      team.across(width, [&](auto lanes) {
        const Vec centred = lanes.keep(lanes.load(x[row]) - mean);
        squares = mul_add(centred, centred, squares);
      });
      const float scale = 1.0F / square_root(team.sum_lanes(squares) * share + 1e-5F);
      team.store_once(saved[row], mean);
      team.store_once(saved[row] + 1, scale);
      team.across(width, [&](auto lanes) {
        const Vec unit = (lanes.load(x[row]) - mean) * scale;
        lanes.store(y[row],
                    mul_add(unit, lanes.load(weight), lanes.load_if(bias != nullptr, bias)));
      });
    });
  }
};

struct NormalizeBackward {
  Matrix in, moments, d_out, d_in;
  Matrix weight_terms;  // each row's share of the weight's gradient
  const float* weight;
  int width;
  bool centred;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    using Vec = typename Team::Vec;
    const Rows x = team.rows(in);
    const Rows saved = team.rows(moments);
    const Rows dy = team.rows(d_out);
    const Rows dx = team.rows(d_in);
    const Rows terms = team.rows(weight_terms);
    const float share = 1.0F / static_cast<float>(width);
    team.each(team.tile.rows, [&](int row) {
      const float mean = saved[row][0];
      const float scale = saved[row][1];
      Vec plain = 0.0F;
      Vec aligned = 0.0F;
      team.across(width, [&](auto lanes) {
        const Vec d_unit = lanes.load(dy[row]) * lanes.load(weight);
        plain = plain + d_unit;
        aligned = mul_add(d_unit, (lanes.load(x[row]) - mean) * scale, aligned);
      });
      const float offset = centred ? team.sum_lanes(plain) * share : 0.0F;
      const float slant = team.sum_lanes(aligned) * share;
      team.across(width, [&](auto lanes) {
        const Vec unit = (lanes.load(x[row]) - mean) * scale;
        const Vec gradient = lanes.load(dy[row]);
        const Vec d_unit = gradient * lanes.load(weight);
        lanes.store(dx[row], mul_add(unit, -slant, d_unit - offset) * scale);
        lanes.store(terms[row], gradient * unit);
      });
    });
  }
};

}  // namespace lockstep::kernels
