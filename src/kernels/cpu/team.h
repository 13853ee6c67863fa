#pragma once

// The CPU's team: one thread, which takes the items of a stage in turn. See kernels/tile.h.

#include "kernels/cpu/blocks.h"
#include "kernels/cpu/instruction_set.h"
#include "kernels/cpu/long_filter.h"
#include "kernels/cpu/product_in_runs.h"
#include "kernels/program.h"

namespace lockstep::kernels::cpu {

template <class Isa, int kColumnsAtOnce = kLanes>
struct Team {
  static constexpr int kColumns = kColumnsAtOnce;
  using Vec = cpu::Vec<Isa, kColumns>;
  using Lanes = cpu::Lanes<Isa, kColumns>;
  static constexpr int kRegisters = Vec::kWidth == 16 ? 32 : 8;
  using Heads = HeadCapacities<kNarrowHead, 16, kWidestHead>;
  using Blocks = cpu::Blocks<Isa>;

  Tile tile;
  float* local_memory;

  Rows rows(const Matrix& matrix) const { return tile_rows(matrix, tile, local_memory); }
  Lanes lanes(int first, int end) const { return {first, smaller(end - first, kColumns)}; }

  template <class F>
  void each(int count, F f) const {
    for (int i = 0; i < count; ++i) f(i);
  }
  template <class F>
  void each(int outer, int inner, F f) const {
    each(outer, [&](int i) { each(inner, [&](int j) { f(i, j); }); });
  }
  template <class... Arguments>
  void each_scalar(Arguments... arguments) const {
    each(arguments...);
  }
  template <class F>
  void across(int width, F f) const {
    if constexpr (Isa::kUnmaskedLoops) {
      const int whole = width & -kLanes;
      for (int first = 0; first < whole; first += kLanes) f(Lanes{first, kLanes});
      if (whole < width) f(Lanes{whole, width - whole});
    } else {
      for (int first = 0; first < width; first += kLanes) f(lanes(first, width));
    }
  }
  template <class F>
  void each_vector(int count, int width, F f) const {
    each(count, [&](int i) { across(width, [&](Lanes columns) { f(i, columns); }); });
  }
  template <class F>
  void each_long_vector(int count, int width, F f) const {
    if constexpr (Isa::kUnmaskedLoops) {
      constexpr int kLong = 2 * kLanes;
      const int whole = width & -kLong;
      each(count, [&](int i) {
        for (int first = 0; first < whole; first += kLong)
          f(i, cpu::Lanes<Isa, kLong>{first, kLong});
        for (int first = whole; first < width; first += kLanes) f(i, lanes(first, width));
      });
    } else {
      each_vector(count, width, f);
    }
  }
  template <class F>
  void each_position(int length, int width, F f) const {
    for (int line = 0; line < tile.rows; line += length) {
      each_vector(length, width, [&](int t, Lanes columns) { f(line + t, t, columns); });
    }
  }

  void sync() const {}
  float sum_lanes(Vec v) const { return v.sum(); }
  Vec swap_pairs(Vec v) const {
    return Vec::from([&](int i) { return Isa::swap_pairs(v.part[i]); });
  }
  void store_once(float* to, float value) const { *to = value; }
  template <int kMost>
  const float* scalars(const float* from, int /*count*/) const {
    return from;
  }
  template <int kWidest, class F>
  void pass_by(Passing from, int count, int /*width*/, F f) const {
    f(from.first, from.second, from.notes, count);
  }
  void multiply(const Product& p) const {
    p.snaps ? multiply_in_runs<Isa, false>(p) : cpu::multiply<Isa, false>(p);
  }
  void snap_weights(const Reorder& copy) const {
    copy.run(*this);
    const Span own = piece(tile.part, copy.part_columns, copy.order.columns);
    const Rows run = copy.out.from_row(tile.first_row).from_column(own.first);
    snap_columns<Isa>(run, tile.rows, own.count, run);
  }
  void multiply_transposed(Product p) const {
    const auto one_chunk = p.snaps ? multiply_in_runs<Isa, true> : cpu::multiply<Isa, true>;
    const int depth = p.depth;
    if (p.chunk >= depth) p.chunk = 0;  // `SumChunks` does the adding
    if (p.chunk == 0) return one_chunk(p);
    for (int i = 0; i < p.rows; ++i) __builtin_memset(p.out[i], 0, p.columns * sizeof(float));
    for (int k = 0; k < depth; k += p.chunk) {
      p.depth = smaller(p.chunk, depth - k);
      one_chunk(p);
      p.left = p.left.from_row(p.chunk);
      p.right = p.right.from_row(p.chunk);
    }
  }
  void multiply_snapped(const SnappedProduct& product) const {
    cpu::multiply_snapped<Isa>(product, tile, tile_scratch(product.scratch, tile, local_memory));
  }
};

template <class Isa, class Stage>
__attribute__((flatten)) void run_stage(const StageSlot& slot, Team<Isa> team) {
  const Stage stage = slot.as<Stage>();  // a copy, which no store can alias
  if constexpr (requires { run_long(stage, team); }) {
    if (stage.taps > kMostShortTaps) return run_long(stage, team);
  }
  // Attention's lanes are positions, and a short line would leave half of them idle.
  if constexpr (AttentionStages::kHas<Stage> && requires { typename Isa::Eight; }) {
    const Team<typename Isa::Eight, 8> narrower{team.tile, team.local_memory};
    if (stage.in.length <= narrower.kColumns) return stage.run(narrower);
  }
  stage.run(team);
}

template <class Isa, class... Stages>
void run_tile(StageList<Stages...> /*list*/, const StageSlot* stages, const Team<Isa>& team) {
  static constexpr void (*kRun[])(const StageSlot&, Team<Isa>) = {run_stage<Isa, Stages>...};
  for (int i = team.tile.first_stage; i < team.tile.first_stage + team.tile.stages; ++i) {
    kRun[stages[i].kind](stages[i], team);
  }
}

/// Independent multiply-adds, enough to hide their latency on two ports.
template <class Isa>
__attribute__((flatten)) double spin_multiply_adds(int rounds) {
  constexpr int kChains = 12 / Vec<Isa>::kParts;
  Vec<Isa> chain[kChains];
  for (int i = 0; i < kChains; ++i) chain[i] = static_cast<float>(i + rounds);
  for (int round = 0; round < rounds; ++round) {
    LOCKSTEP_UNROLL
    for (auto& x : chain) x = mul_add(x, 0.999F, 0.001F);
  }
  Vec<Isa> total = 0.0F;
  for (const auto& x : chain) total = total + x;
  return total.sum() > 0.0F ? 2.0 * kLanes * kChains * rounds : 0.0;  // keeps the loop alive
}

template <class Isa>
__attribute__((flatten)) double spin_exponentials(int rounds) {
  // No exponential waits for another, and the compiler can foresee none.
  alignas(64) float numbers[2][16 * kLanes];
  for (float& x : numbers[0]) x = -1.0F / static_cast<float>(rounds);
  for (int round = 0; round < rounds; ++round) {
    for (int first = 0; first < 16 * kLanes; first += 2 * kLanes) {
      const Lanes<Isa> a{first, kLanes};
      const Lanes<Isa> b{first + kLanes, kLanes};
      a.store(numbers[1], exp(a.load(numbers[0])));
      b.store(numbers[1], exp(b.load(numbers[0])));
    }
    asm volatile("" : : "r"(numbers) : "memory");
  }
  return 16.0 * kLanes * rounds;
}

/// Each instruction set's file calls this with a type of its own, so no code is shared.
template <class Isa>
constexpr InstructionSet compile_for(const char* name) {
  return {name,
          [](const StageSlot* stages, const Tile& tile, float* local_memory) {
            run_tile(AllStages{}, stages, Team<Isa>{tile, local_memory});
          },
          spin_multiply_adds<Isa>, spin_exponentials<Isa>};
}

}  // namespace lockstep::kernels::cpu
