#pragma once

// The CPU's loops for filters as long as S4's. One long sum keeps a core waiting for each
// multiply-add in turn, so these carry several at once. Each keeps the order of stages/filter.h.

#include "kernels/stages/filter.h"

namespace lockstep::kernels::cpu {

inline constexpr int kMostShortTaps = 8;

/// Outputs `first` to `first + kBlock` of a line. `x` and `y` run the way that the filter does.
template <int kBlock, class Lanes>
LOCKSTEP_INLINE void filter_block(const CausalFilter& f, Lanes lanes, Rows x, Rows y, int first) {
  VecOf<Lanes> sum[kBlock];
  LOCKSTEP_UNROLL
  for (auto& each : sum) each = lanes.load_if(f.bias != nullptr, f.bias);
  const int shared = smaller(f.taps, first + 1);
  for (int s = 0; s < shared; ++s) {
    const auto tap = lanes.load(f.kernel[s]);
    LOCKSTEP_UNROLL
    for (int i = 0; i < kBlock; ++i) sum[i] = mul_add(tap, lanes.load(x[first + i - s]), sum[i]);
  }
  LOCKSTEP_UNROLL
  for (int i = 0; i < kBlock; ++i) {
    for (int s = shared; s < smaller(f.taps, first + i + 1); ++s) {
      sum[i] = mul_add(lanes.load(f.kernel[s]), lanes.load(x[first + i - s]), sum[i]);
    }
    lanes.store(y[first + i], sum[i]);
  }
}

/// Taps `first` to `first + kBlock` of one chunk's sum.
template <int kBlock, class Team>
LOCKSTEP_INLINE void sum_taps(const FilterKernelSum& f, const Team& team,
                              typename Team::Lanes lanes, int first) {
  const Rows x = team.rows(f.in);
  const Rows dy = team.rows(f.d_out);
  typename Team::Vec total[kBlock];
  LOCKSTEP_UNROLL
  for (auto& each : total) each = 0.0F;
  for (int line = -(team.tile.first_row % f.length); line < team.tile.rows; line += f.length) {
    const int end = smaller(line + f.length, team.tile.rows);
    const int shared = smaller(larger(line + first + kBlock - 1, 0), end);
    typename Team::Vec sum[kBlock];
    LOCKSTEP_UNROLL
    for (int i = 0; i < kBlock; ++i) {
      sum[i] = 0.0F;
      for (int t = larger(line + first + i, 0); t < shared; ++t) {
        sum[i] = mul_add(lanes.load(dy[t]), lanes.load(x[t - first - i]), sum[i]);
      }
    }
    for (int t = shared; t < end; ++t) {
      const auto gradient = lanes.load(dy[t]);
      LOCKSTEP_UNROLL
      for (int i = 0; i < kBlock; ++i) {
        sum[i] = mul_add(gradient, lanes.load(x[t - first - i]), sum[i]);
      }
    }
    LOCKSTEP_UNROLL
    for (int i = 0; i < kBlock; ++i) total[i] = total[i] + sum[i];
  }
  LOCKSTEP_UNROLL
  for (int i = 0; i < kBlock; ++i) {
    lanes.store(f.partial.at(team.tile.index) + (first + i) * f.width, total[i]);
  }
}

template <class Team>
LOCKSTEP_INLINE void run_long(const CausalFilter& f, const Team& team) {
  constexpr int kBlock = 6;
  for (int line = 0; line < team.tile.rows; line += f.length) {
    const auto along = [&](Rows rows) {
      return f.reversed ? Rows{rows[line + f.length - 1], -rows.stride}
                        : Rows{rows[line], rows.stride};
    };
    const Rows x = along(team.rows(f.in));
    const Rows y = along(team.rows(f.out));
    team.across(f.width, [&](auto lanes) {
      int t = 0;
      for (; t + kBlock <= f.length; t += kBlock) filter_block<kBlock>(f, lanes, x, y, t);
      for (; t < f.length; ++t) filter_block<1>(f, lanes, x, y, t);
    });
  }
}

template <class Team>
LOCKSTEP_INLINE void run_long(const FilterKernelSum& f, const Team& team) {
  constexpr int kBlock = 6;
  const Span own = piece(team.tile.part, f.part_columns, f.width);
  team.across(own.count, [&](auto lanes) {
    lanes.first += own.first;
    int s = 0;
    for (; s + kBlock <= f.taps; s += kBlock) sum_taps<kBlock>(f, team, lanes, s);
    for (; s < f.taps; ++s) sum_taps<1>(f, team, lanes, s);
  });
}

}  // namespace lockstep::kernels::cpu
