#pragma once

// From tokens to features, and from scores to the loss. Tokens are whole numbers held in floats.

#include "kernels/math/elementary.h"
#include "kernels/stages/task.h"

namespace lockstep::kernels {

/// The three lists with which a step's slot begins; see engine/tokens.h.
struct TokenFeed {
  FeedSlots feed;
  int rows;

  LOCKSTEP_INLINE int token(int row) const { return static_cast<int>(feed.current()[row]); }
  LOCKSTEP_INLINE int target(int row) const { return token(rows + row); }
  LOCKSTEP_INLINE int link(int row) const { return token(2 * rows + row); }
};

struct Embed {
  TokenFeed tokens;
  Matrix table, out;
  int width;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    team.each_vector(team.tile.rows, width, [&](int row, auto lanes) {
      lanes.store(team.rows(out).at(row),
                  lanes.load(table.at(tokens.token(team.tile.first_row + row))));
    });
  }
};

/// Adds to the table's gradient. A token's first row takes all of that token's rows, in turn.
struct EmbedBackward {
  TokenFeed tokens;
  Matrix d_out, d_table;
  int width;

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    team.each_vector(team.tile.rows, width, [&](int own, auto lanes) {
      const int first = team.tile.first_row + own;
      if (tokens.link(first) < 0) return;
      float* const out = d_table.at(tokens.token(first));
      auto sum = lanes.load(out);
      for (int row = first; row < tokens.rows; row = larger(tokens.link(row), -tokens.link(row))) {
        sum = sum + lanes.load(d_out.at(row));
      }
      lanes.store(out, sum);
    });
  }
};

/// Each row's loss, and the gradient of their mean.
struct CrossEntropy {
  /// A row's exponentials are added across pieces of this many, and then piece by piece.
  static constexpr int kPiece = 1024;

  TokenFeed tokens;
  TypedMatrix scores;
  Matrix notes;          // a vector for each piece, and one for the row
  Matrix losses, terms;  // (rows, 1): the loss, and its share of the mean
  Matrix d_scores;       // of bf16
  int width;

  static constexpr int note_floats(int width) { return ((width - 1) / kPiece + 2) * kLanes; }

  template <class Team>
  LOCKSTEP_INLINE void run(Team& team) const {
    using Vec = typename Team::Vec;
    const TypedRows x(team, scores);
    const int pieces = ceil_div(width, kPiece);
    const float share = 1.0F / static_cast<float>(tokens.rows);
    const auto note = [&](int row, int index) { return team.rows(notes).at(row) + index * kLanes; };
    const auto top = [&](int row) -> float& { return note(row, pieces)[0]; };
    const auto scale = [&](int row) -> float& { return note(row, pieces)[1]; };
    const auto across_piece = [&](int index, auto f) {
      const Span own = piece(index, kPiece, width);
      LOCKSTEP_PIPELINE
      for (int i = 0; i < own.count; i += kLanes) f(team.lanes(own.first + i, width));
    };

    team.each(team.tile.rows, pieces, [&](int row, int index) {
      Vec tops = -kInfinity;
      across_piece(index, [&](auto lanes) {
        const Vec score = where_less(Vec(0.0F), lanes.keep(1.0F), x.load(lanes, row), tops);
        tops = where_less(tops, score, score, tops);
      });
      team.lanes(0, kLanes).store(note(row, index), tops);
    });
    team.sync();
    team.each_scalar(team.tile.rows, [&](int row) {
      const float* const tops = note(row, 0);
      float most = tops[0];
      for (int i = 1; i < pieces * kLanes; ++i) most = where_less(most, tops[i], tops[i], most);
      top(row) = most;
    });
    team.sync();
    team.each(team.tile.rows, pieces, [&](int row, int index) {
      const float most = top(row);
      Vec sum = 0.0F;
      across_piece(index,
                   [&](auto lanes) { sum = sum + lanes.keep(exp(x.load(lanes, row) - most)); });
      team.store_once(note(row, index), team.sum_lanes(sum));
    });
    team.sync();
    const auto target = [&](int row) { return tokens.target(team.tile.first_row + row); };
    team.each_scalar(team.tile.rows, [&](int row) {
      float sum = 0.0F;
      for (int index = 0; index < pieces; ++index) sum = sum + *note(row, index);
      const float loss = log_from_one(sum) + (top(row) - x.at(row, target(row)));
      *team.rows(losses).at(row) = loss;
      *team.rows(terms).at(row) = loss * share;
      scale(row) = share / sum;
    });
    team.sync();
    const Rows out = team.rows(d_scores);
    team.each_vector(team.tile.rows, width, [&](int row, auto lanes) {
      lanes.store(as_bf16(out.at(row)), exp(x.load(lanes, row) - top(row)) * scale(row));
    });
    team.sync();
    team.each_scalar(team.tile.rows, [&](int row) {
      const float own = exp(x.at(row, target(row)) - top(row));
      as_bf16(out.at(row))[target(row)] = to_bf16(mul_add(own, scale(row), -share));
    });
  }
};

}  // namespace lockstep::kernels
