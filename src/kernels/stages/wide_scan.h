#pragma once

// Mamba's scan for wide rows, whose states would not fit in a team's memory. A segment's states
// never leave the registers: an item takes one state of 16 features at a time. The backward pass
// therefore scans twice, once for the sums over states and once for those over features.

#include "kernels/stages/selective_scan.h"

namespace lockstep::kernels {

/// Some features of one segment of a line.
template <class Team>
struct SegmentFeatures {
  using Vec = typename Team::Vec;
  static constexpr int kMost = ScanSegment::kMost;
  using Positions = Vec[kMost];

  const ScanInputs& in;
  const Team& team;
  typename Team::Lanes lanes;
  ScanSegment at;
  Positions step, drive;

  LOCKSTEP_INLINE SegmentFeatures(const ScanInputs& inputs, const Team& owner,
                                  typename Team::Lanes features, ScanSegment segment)
      : in(inputs), team(owner), lanes(features), at(segment) {
    load(in.delta, step);
    load(in.u, drive);
    LOCKSTEP_UNROLL
    for (int t = 0; t < kMost; ++t) drive[t] = step[t] * drive[t];
  }

  LOCKSTEP_INLINE Rows rows(const Matrix& matrix) const {
    return team.rows(matrix).from_row(at.row(0));
  }
  LOCKSTEP_INLINE void load(const Matrix& matrix, Positions& to) const {
    LOCKSTEP_UNROLL
    for (int t = 0; t < kMost; ++t) to[t] = lanes.load_if(t < at.count, rows(matrix)[t]);
  }
  template <class F>
  LOCKSTEP_INLINE void each_position(F f) const {
    LOCKSTEP_UNROLL
    for (int t = 0; t < kMost; ++t) {
      if (t < at.count) f(t);
    }
  }

  /// State n at each position.
  struct States {
    Vec rate, entering;
    ScanState<Vec> after[kMost];
    float b[kMost];

    LOCKSTEP_INLINE Vec before(int t) const { return t > 0 ? after[t - 1].h : entering; }
  };

  LOCKSTEP_INLINE States scan(int n) const {
    States s{};
    s.entering = lanes.load_if(at.first > 0, in.saved(team, in.between, at.line, at.first, n));
    s.rate = lanes.load(in.rate[n]);
    const Rows b = rows(in.b).from_column(n);
    each_position([&](int t) { s.b[t] = *b[t]; });
    each_position([&](int t) {
      s.after[t] = ScanState<Vec>::after(s.before(t), step[t], drive[t], s.rate, s.b[t]);
    });
    return s;
  }

  /// Calls f(t, its `ScanGradient`) from the last position to the first.
  template <class F>
  LOCKSTEP_INLINE void scan_back(const States& s, int n, const Positions& dy,
                                 ScanBackflow<Vec>& flow, F f) const {
    const Rows c = rows(in.c).from_column(n);
    LOCKSTEP_UNROLL
    for (int t = kMost - 1; t >= 0; --t) {
      if (t < at.count)
        f(t, flow.pass(dy[t], *c[t], s.after[t].decay, s.before(t), step[t], s.rate));
    }
  }
};

/// Calls f(segment), with a constant count if it is full, which spares f a branch at each position.
template <class F>
LOCKSTEP_INLINE void with_segment(ScanSegment at, F f) {
  at.count == at.kMost ? f(ScanSegment{at.line, at.first, at.kMost}) : f(at);
}

struct WideScan {
  ScanInputs in;
  Matrix out;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    const int lines = small_quotient(team.tile.rows, in.length);
    team.each_vector(lines, in.width, [&](int line, auto lanes) {
      for (int first = 0; first < in.length; first += ScanSegment::kMost) {
        with_segment(in.segment(line * in.length, first), [&](ScanSegment at) {
          scan<Team>({in, team, lanes, at});
        });
      }
    });
  }

  template <class Team>
  LOCKSTEP_INLINE void scan(const SegmentFeatures<Team>& own) const {
    const auto lanes = own.lanes;
    const int next = own.at.first + own.at.count;
    typename SegmentFeatures<Team>::Positions sum;
    own.load(in.u, sum);
    const auto skip = lanes.load(in.skip);
    LOCKSTEP_UNROLL
    for (auto& each : sum) each = skip * each;
    LOCKSTEP_NO_UNROLL
    for (int n = 0; n < in.state; ++n) {
      const auto s = own.scan(n);
      const Rows c = own.rows(in.c).from_column(n);
      own.each_position([&](int t) { sum[t] = mul_add(s.after[t].h, *c[t], sum[t]); });
      if (next == in.length) continue;
      lanes.store(in.saved(own.team, in.between, own.at.line, next, n), s.after[own.kMost - 1].h);
    }
    own.each_position([&](int t) { lanes.store(own.rows(out)[t], sum[t]); });
  }
};

struct WideScanBackward {
  ScanInputs in;
  ScanGradients d;
  Matrix d_between;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    constexpr int kMost = ScanSegment::kMost;
    const int lines = small_quotient(team.tile.rows, in.length);
    const int segments = ceil_div(in.length, kMost);
    team.each_vector(lines, in.width, [&](int line, auto lanes) {
      for (int first = (segments - 1) * kMost; first >= 0; first -= kMost) {
        with_segment(in.segment(line * in.length, first), [&](ScanSegment at) {
          sum_over_states<Team>({in, team, lanes, at});
        });
      }
    });
    team.sync();
    team.each(lines * segments, in.state, [&](int item, int n) {
      const int line = small_quotient(item, segments);
      with_segment(in.segment(line * in.length, (item - line * segments) * kMost),
                   [&](ScanSegment at) { sum_over_features(team, at, n); });
    });
  }

  /// The gradient of state n as it leaves the segment.
  template <class Team>
  LOCKSTEP_INLINE auto handed_back(const SegmentFeatures<Team>& own, int n) const {
    const int next = own.at.first + own.at.count;
    return own.lanes.load_if(next < in.length, in.saved(own.team, d_between, own.at.line, next, n));
  }

  template <class Team>
  LOCKSTEP_INLINE void sum_over_states(const SegmentFeatures<Team>& own) const {
    using Vec = typename Team::Vec;
    const auto lanes = own.lanes;
    const ScanSegment at = own.at;
    typename SegmentFeatures<Team>::Positions dy;
    own.load(d.out, dy);
    SumOverStates<Vec> sum[ScanSegment::kMost];
    LOCKSTEP_NO_UNROLL
    for (int n = 0; n < in.state; ++n) {
      float* const rate_term = own.team.rows(d.rate_terms)[at.line] + n * in.width;
      ScanBackflow<Vec> flow{handed_back(own, n),
                             lanes.load_if(at.first + at.count < in.length, rate_term)};
      const auto s = own.scan(n);
      own.scan_back(s, n, dy, flow, [&](int t, auto gradient) { sum[t].add(gradient, s.b[t]); });
      if (at.first > 0)
        lanes.store(in.saved(own.team, d_between, at.line, at.first, n), flow.carried);
      lanes.store(rate_term, flow.d_log_rate);
    }
    typename SegmentFeatures<Team>::Positions u;
    own.load(in.u, u);
    const Vec skip = lanes.load(in.skip);
    own.each_position([&](int t) {
      d.store(own.team, lanes, at.row(t), sum[t], u[t], own.step[t], dy[t], skip);
    });
  }

  template <class Team>
  LOCKSTEP_INLINE void sum_over_features(const Team& team, ScanSegment at, int n) const {
    using Vec = typename Team::Vec;
    SumOverFeatures<Vec> sum[ScanSegment::kMost];
    LOCKSTEP_NO_UNROLL
    for (int first = 0; first < in.width; first += kLanes) {
      const SegmentFeatures<Team> own(in, team, team.lanes(first, in.width), at);
      typename SegmentFeatures<Team>::Positions dy;
      own.load(d.out, dy);
      ScanBackflow<Vec> flow{handed_back(own, n), 0.0F};
      const auto s = own.scan(n);
      own.scan_back(s, n, dy, flow, [&](int t, auto gradient) {
        sum[t].add(gradient.h, own.drive[t], s.after[t].h, dy[t]);
      });
    }
    LOCKSTEP_UNROLL
    for (int t = 0; t < ScanSegment::kMost; ++t) {
      if (t < at.count) d.store(team, at.row(t), n, sum[t]);
    }
  }
};

}  // namespace lockstep::kernels
