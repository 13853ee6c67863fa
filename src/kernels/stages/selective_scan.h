#pragma once

// Mamba's scan: h[t] = exp(−Δ[t]·A)·h[t−1] + Δ[t]·u[t]·B[t], and y[t] = h[t]·C[t] + D·u[t].
// States are never saved: each line rebuilds them in scratch of (length, state·width).

#include "kernels/math/elementary.h"
#include "kernels/tile.h"

namespace lockstep::kernels {

struct ScanInputs {
  Matrix u, delta;  // (rows, width)
  Matrix b, c;      // (rows, state)
  Rows log_rate;    // (state, width): log A
  const float* skip;
  int width, state, length;
};

struct SelectiveScan {
  ScanInputs in;
  Matrix states, out;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    using Vec = typename Team::Vec;
    const Rows u = team.rows(in.u);
    const Rows delta = team.rows(in.delta);
    const Rows b = team.rows(in.b);
    const Rows c = team.rows(in.c);
    const Rows h = team.rows(states);
    const Rows y = team.rows(out);
    for (int line = 0; line < team.tile.rows; line += in.length) {
      team.each_vector(in.state, in.width, [&](int n, auto lanes) {
        const Vec rate = -exp(lanes.load(in.log_rate[n]));
        Vec value = 0.0F;
        for (int t = 0; t < in.length; ++t) {
          const Vec step = lanes.load(delta[line + t]);
          value = mul_add(exp(step * rate), value, step * lanes.load(u[line + t]) * b[line + t][n]);
          lanes.store(h[t] + n * in.width, value);
        }
      });
      team.sync();
      team.each_vector(in.length, in.width, [&](int t, auto lanes) {
        Vec sum = lanes.load(in.skip) * lanes.load(u[line + t]);
        LOCKSTEP_PIPELINE
        for (int n = 0; n < in.state; ++n) {
          sum = mul_add(lanes.load(h[t] + n * in.width), c[line + t][n], sum);
        }
        lanes.store(y[line + t], sum);
      });
      team.sync();
    }
  }
};

struct SelectiveScanBackward {
  ScanInputs in;
  Matrix states, d_states, d_exponents;  // scratch; the exponent is −Δ·A
  Matrix d_out, d_u, d_delta, d_b, d_c;
  Matrix rate_terms;  // each line's share of log A's gradient, (state, width) from its first row
  Matrix skip_terms;  // each row's share of D's gradient

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    for (int line = 0; line < team.tile.rows; line += in.length) {
      scan_both_ways(team, line);
      team.sync();
      sum_over_states(team, line);
      sum_over_features(team, line);
      team.sync();
    }
  }

  template <class Team>
  LOCKSTEP_INLINE void scan_both_ways(Team& team, int line) const {
    using Vec = typename Team::Vec;
    const Rows u = team.rows(in.u);
    const Rows delta = team.rows(in.delta);
    const Rows b = team.rows(in.b);
    const Rows c = team.rows(in.c);
    const Rows dy = team.rows(d_out);
    team.each_vector(in.state, in.width, [&](int n, auto lanes) {
      const Rows h = team.rows(states).from_column(n * in.width);
      const Rows dh = team.rows(d_states).from_column(n * in.width);
      const Rows exponents = team.rows(d_exponents).from_column(n * in.width);
      const Vec rate = -exp(lanes.load(in.log_rate[n]));
      Vec value = 0.0F;
      for (int t = 0; t < in.length; ++t) {
        const Vec step = lanes.load(delta[line + t]);
        const Vec decay = exp(step * rate);
        value = mul_add(decay, value, step * lanes.load(u[line + t]) * b[line + t][n]);
        lanes.store(h[t], value);
        lanes.store(exponents[t], decay);  // replaced below
      }
      Vec carried = 0.0F;
      Vec d_log_rate = 0.0F;
      for (int t = in.length - 1; t >= 0; --t) {
        const Vec step = lanes.load(delta[line + t]);
        const Vec gradient = mul_add(lanes.load(dy[line + t]), c[line + t][n], carried);
        carried = gradient * lanes.load(exponents[t]);
        const Vec d_step = carried * lanes.load_if(t > 0, h[larger(t - 1, 0)]) * rate;
        d_log_rate = mul_add(d_step, step, d_log_rate);
        lanes.store(dh[t], gradient);
        lanes.store(exponents[t], d_step);
      }
      lanes.store(team.rows(rate_terms)[line] + n * in.width, d_log_rate);
    });
  }

  template <class Team>
  LOCKSTEP_INLINE void sum_over_states(Team& team, int line) const {
    using Vec = typename Team::Vec;
    const Rows b = team.rows(in.b);
    const Rows dh = team.rows(d_states);
    const Rows d_steps = team.rows(d_exponents);
    team.each_vector(in.length, in.width, [&](int t, auto lanes) {
      const int row = line + t;
      const Vec u = lanes.load(team.rows(in.u)[row]);
      const Vec step = lanes.load(team.rows(in.delta)[row]);
      const Vec dy = lanes.load(team.rows(d_out)[row]);
      const Vec skipped = dy * lanes.load(in.skip);
      Vec d_drive = 0.0F;  // of Δ·u
      Vec d_step = 0.0F;
      LOCKSTEP_PIPELINE
      for (int n = 0; n < in.state; ++n) {
        d_drive = mul_add(lanes.load(dh[t] + n * in.width), b[row][n], d_drive);
        d_step = d_step + lanes.load(d_steps[t] + n * in.width);
      }
      lanes.store(team.rows(d_u)[row], mul_add(d_drive, step, skipped));
      lanes.store(team.rows(d_delta)[row], mul_add(d_drive, u, d_step));
      lanes.store(team.rows(skip_terms)[row], dy * u);
    });
  }

  template <class Team>
  LOCKSTEP_INLINE void sum_over_features(Team& team, int line) const {
    using Vec = typename Team::Vec;
    const Rows u = team.rows(in.u);
    const Rows delta = team.rows(in.delta);
    const Rows dy = team.rows(d_out);
    const Rows h = team.rows(states);
    const Rows dh = team.rows(d_states);
    team.each(in.length, in.state, [&](int t, int n) {
      const int row = line + t;
      Vec into = 0.0F;
      Vec out_of = 0.0F;
      team.across(in.width, [&](auto lanes) {
        const Vec drive = lanes.load(delta[row]) * lanes.load(u[row]);
        into = mul_add(lanes.load(dh[t] + n * in.width), drive, into);
        out_of = mul_add(lanes.load(h[t] + n * in.width), lanes.load(dy[row]), out_of);
      });
      team.store_once(team.rows(d_b)[row] + n, team.sum_lanes(into));
      team.store_once(team.rows(d_c)[row] + n, team.sum_lanes(out_of));
    });
  }
};

}  // namespace lockstep::kernels
