#pragma once

// Mamba's scan; math/scan_cell.h has its arithmetic.
// A line goes in segments. Only the state between two is saved; those within one are rebuilt in
// scratch of (positions, state·width), which stays in a GPU's shared memory however long the line.

#include "kernels/math/scan_cell.h"
#include "kernels/tile.h"

namespace lockstep::kernels {

/// Positions `first` to `first + count` of the line that starts at row `line`.
struct ScanSegment {
  static constexpr int kMost = 8;
  int line, first, count;

  LOCKSTEP_INLINE int row(int t) const { return line + first + t; }
};

struct ScanInputs {
  Matrix u, delta;  // (rows, width)
  Matrix b, c;      // (rows, state)
  Matrix between;   // from each line's first row: (segments − 1, state·width)
  Rows rate;        // (state, width): −A
  const float* skip;
  int width, state, length;

  LOCKSTEP_INLINE ScanSegment segment(int line, int first) const {
    return {line, first, smaller(ScanSegment::kMost, length - first)};
  }
  /// Where `between`, or its gradient, has state n as it enters position `first`, which is not 0.
  template <class Team>
  LOCKSTEP_INLINE float* saved(const Team& team, const Matrix& matrix, int line, int first,
                               int n) const {
    return team.rows(matrix)[line] +
           (larger(first / ScanSegment::kMost - 1, 0) * state + n) * width;
  }
  template <class Team>
  LOCKSTEP_INLINE Rows scratch(const Team& team, const Matrix& matrix) const {
    return {tile_scratch(matrix, team.tile, team.local_memory), state * width};
  }
};

struct SelectiveScan {
  ScanInputs in;
  Matrix states, out;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    for (int line = 0; line < team.tile.rows; line += in.length) {
      for (int first = 0; first < in.length; first += ScanSegment::kMost) {
        scan(team, in.segment(line, first));
      }
    }
  }

  template <class Team>
  LOCKSTEP_INLINE void scan(Team& team, ScanSegment at) const {
    const Rows u = team.rows(in.u);
    const Rows delta = team.rows(in.delta);
    const Rows b = team.rows(in.b);
    const Rows c = team.rows(in.c);
    const Rows h = in.scratch(team, states);
    const Rows y = team.rows(out);
    team.each_long_vector(in.state, in.width, [&](int n, auto lanes) {
      using Vec = VecOf<decltype(lanes)>;
      const Vec rate = lanes.load(in.rate[n]);
      Vec value = 0.0F;
      if (at.first > 0) value = lanes.load(in.saved(team, in.between, at.line, at.first, n));
      for (int t = 0; t < at.count; ++t) {
        const int row = at.row(t);
        const Vec step = lanes.load(delta[row]);
        value = ScanState<Vec>::after(value, step, step * lanes.load(u[row]), rate, b[row][n]).h;
        lanes.store(h[t] + n * in.width, value);
      }
      const int next = at.first + at.count;
      if (next < in.length) lanes.store(in.saved(team, in.between, at.line, next, n), value);
    });
    team.sync();
    team.each_long_vector(at.count, in.width, [&](int t, auto lanes) {
      using Vec = VecOf<decltype(lanes)>;
      const int row = at.row(t);
      Vec sum = lanes.load(in.skip) * lanes.load(u[row]);
      LOCKSTEP_PIPELINE
      for (int n = 0; n < in.state; ++n) {
        sum = mul_add(lanes.load(h[t] + n * in.width), c[row][n], sum);
      }
      lanes.store(y[row], sum);
    });
    team.sync();
  }
};

struct ScanGradients {
  Matrix out, u, delta, b, c;
  Matrix rate_terms;  // each line's share of log A's gradient, (state, width) from its first row
  Matrix skip_terms;  // each row's share of D's gradient

  template <class Team, class Lanes, class Vec>
  LOCKSTEP_INLINE void store(const Team& team, Lanes lanes, int row, const SumOverStates<Vec>& sum,
                             Vec input, Vec step, Vec dy, Vec skip) const {
    lanes.store(team.rows(u)[row], sum.d_u(step, dy, skip));
    lanes.store(team.rows(delta)[row], sum.d_delta(input));
    lanes.store(team.rows(skip_terms)[row], dy * input);
  }
  template <class Team, class Vec>
  LOCKSTEP_INLINE void store(const Team& team, int row, int n,
                             const SumOverFeatures<Vec>& sum) const {
    team.store_once(team.rows(b)[row] + n, team.sum_lanes(sum.d_b));
    team.store_once(team.rows(c)[row] + n, team.sum_lanes(sum.d_c));
  }
};

struct SelectiveScanBackward {
  ScanInputs in;
  ScanGradients d;
  Matrix states, d_states, d_exponents;  // scratch; the exponent is −Δ·A
  Matrix handed_back;                    // scratch: the gradient of the state between segments

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    constexpr int kMost = ScanSegment::kMost;
    for (int line = 0; line < team.tile.rows; line += in.length) {
      for (int first = (in.length - 1) / kMost * kMost; first >= 0; first -= kMost) {
        const ScanSegment at = in.segment(line, first);
        scan_both_ways(team, at);
        team.sync();
        sum_over_states(team, at);
        sum_over_features(team, at);
        team.sync();
      }
    }
  }

  template <class Team>
  LOCKSTEP_INLINE void scan_both_ways(Team& team, ScanSegment at) const {
    const Rows u = team.rows(in.u);
    const Rows delta = team.rows(in.delta);
    const Rows b = team.rows(in.b);
    const Rows c = team.rows(in.c);
    const Rows dy = team.rows(d.out);
    const bool resumes = at.first + at.count < in.length;
    team.each_long_vector(in.state, in.width, [&](int n, auto lanes) {
      using Vec = VecOf<decltype(lanes)>;
      const Rows h = in.scratch(team, states).from_column(n * in.width);
      const Rows dh = in.scratch(team, d_states).from_column(n * in.width);
      const Rows exponents = in.scratch(team, d_exponents).from_column(n * in.width);
      const Vec rate = lanes.load(in.rate[n]);
      Vec entering = 0.0F;
      if (at.first > 0) entering = lanes.load(in.saved(team, in.between, at.line, at.first, n));
      Vec value = entering;
      for (int t = 0; t < at.count; ++t) {
        const int row = at.row(t);
        const Vec step = lanes.load(delta[row]);
        const auto state =
            ScanState<Vec>::after(value, step, step * lanes.load(u[row]), rate, b[row][n]);
        value = state.h;
        lanes.store(h[t], value);
        lanes.store(exponents[t], state.decay);  // replaced below
      }
      float* const carry = in.scratch(team, handed_back).data + n * in.width;
      float* const rate_term = team.rows(d.rate_terms)[at.line] + n * in.width;
      ScanBackflow<Vec> flow{lanes.load_if(resumes, carry), lanes.load_if(resumes, rate_term)};
      for (int t = at.count - 1; t >= 0; --t) {
        const int row = at.row(t);
        const auto gradient =
            flow.pass(lanes.load(dy[row]), c[row][n], lanes.load(exponents[t]),
                      t > 0 ? lanes.load(h[t - 1]) : entering, lanes.load(delta[row]), rate);
        lanes.store(dh[t], gradient.h);
        lanes.store(exponents[t], gradient.step);
      }
      if (at.first > 0) lanes.store(carry, flow.carried);
      lanes.store(rate_term, flow.d_log_rate);
    });
  }

  template <class Team>
  LOCKSTEP_INLINE void sum_over_states(Team& team, ScanSegment at) const {
    const Rows b = team.rows(in.b);
    const Rows dh = in.scratch(team, d_states);
    const Rows d_steps = in.scratch(team, d_exponents);
    team.each_long_vector(at.count, in.width, [&](int t, auto lanes) {
      using Vec = VecOf<decltype(lanes)>;
      const int row = at.row(t);
      const Vec u = lanes.load(team.rows(in.u)[row]);
      const Vec step = lanes.load(team.rows(in.delta)[row]);
      const Vec dy = lanes.load(team.rows(d.out)[row]);
      const Vec skip = lanes.load(in.skip);
      SumOverStates<Vec> sum;
      LOCKSTEP_PIPELINE
      for (int n = 0; n < in.state; ++n) {
        sum.add({lanes.load(dh[t] + n * in.width), lanes.load(d_steps[t] + n * in.width)},
                b[row][n]);
      }
      d.store(team, lanes, row, sum, u, step, dy, skip);
    });
  }

  template <class Team>
  LOCKSTEP_INLINE void sum_over_features(Team& team, ScanSegment at) const {
    using Vec = typename Team::Vec;
    const Rows u = team.rows(in.u);
    const Rows delta = team.rows(in.delta);
    const Rows dy = team.rows(d.out);
    const Rows h = in.scratch(team, states);
    const Rows dh = in.scratch(team, d_states);
    team.each(at.count, in.state, [&](int t, int n) {
      const int row = at.row(t);
      SumOverFeatures<Vec> sum;
      team.across(in.width, [&](auto lanes) {
        sum.add(lanes.load(dh[t] + n * in.width), lanes.load(delta[row]) * lanes.load(u[row]),
                lanes.load(h[t] + n * in.width), lanes.load(dy[row]));
      });
      d.store(team, row, n, sum);
    });
  }
};

}  // namespace lockstep::kernels
