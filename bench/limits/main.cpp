// How near each small model's fused step comes to this CPU's limits. See docs/performance.md.

#include <fmt/format.h>

#include <algorithm>

#include "core/stopwatch.h"
#include "core/text.h"
#include "engine/batches.h"
#include "engine/engine.h"
#include "host/cores.h"
#include "kernels/cpu/runner.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/program.h"

namespace lockstep::kernels {
namespace {

template <class Stage>
const Stage* if_it_is(const StageSlot& slot) {
  return slot.kind == AllStages::index_of<Stage>() ? &slot.as<Stage>() : nullptr;
}

/// Sigmoids, tanh and the like count as one. Those that a head or a weight takes once are left out.
double exponentials_per_row(const StageSlot& slot) {
  using enum Activation;
  if (const auto* s = if_it_is<Activate>(slot))
    return s->kind == kRelu || s->kind == kDecayRate || s->kind == kIdentity ? 0 : s->width;
  if (const auto* s = if_it_is<SelectiveScan>(slot)) return s->in.width * s->in.state;
  if (const auto* s = if_it_is<SelectiveScanBackward>(slot)) return s->in.width * s->in.state;
  if (const auto* s = if_it_is<Attend>(slot)) return s->in.heads * s->in.length;
  if (const auto* s = if_it_is<AttendBackward>(slot)) return 2 * s->in.heads * s->in.length;
  if (const auto* s = if_it_is<Recurrence<LstmCell>>(slot)) return 5 * s->width;
  if (const auto* s = if_it_is<RecurrenceBackward<LstmCell>>(slot)) return s->width;
  if (const auto* s = if_it_is<Recurrence<GruCell>>(slot)) return 3 * s->width;
  return 0;
}

double exponentials_in_a_step(const Model& model, const Grid& grid) {
  static double count = 0;
  count = 0;
  cpu::InstructionSet counting = cpu::chosen_instruction_set();
  counting.run_tile = [](const StageSlot* stages, const Tile& tile, float* /*local_memory*/) {
    for (int i = 0; i < tile.stages; ++i)
      count += exponentials_per_row(stages[tile.first_stage + i]) * tile.rows / tile.parts;
  };
  const auto runner = cpu::make_runner(1, counting);
  engine::make_fused_engine(model, {grid}, *runner)->step();
  return count;
}

/// The most work a second so far. Other load can only lower it.
struct BestRate {
  double per_second = 0;

  template <class Work>
  void measure(Work work) {
    const Stopwatch clock;
    const double done = work();
    per_second = std::max(per_second, done / clock.seconds());
  }
};

void report() {
  constexpr int kRounds = 30;
  const int threads = host::usable_cores();
  const auto runner = cpu::make_runner(threads);
  cpu::ThreadPool pool(threads);
  const auto spin_exponentials = [&] {
    std::atomic<double> each = 0;
    pool.run(16 * threads, [&](int /*item*/, int /*thread*/) {
      each = cpu::chosen_instruction_set().spin_exponentials(2000);
    });
    return each * 16 * threads;
  };
  BestRate flops;
  BestRate exponentials;
  for (int round = 0; round < kRounds; ++round) {
    flops.measure([&] { return runner->spin_multiply_adds(); });
    exponentials.measure(spin_exponentials);
  }
  fmt::print("{} with {}: {:.0f} GFLOP/s, or {:.1f} billion exponentials a second\n",
             count_of(threads, "thread"), cpu::chosen_instruction_set().name,
             flops.per_second / 1e9, exponentials.per_second / 1e9);
  fmt::print("{:24}{:>8}{:>15}{:>14}{:>6}\n", "share of a step", "steps/s", "multiply-adds",
             "exponentials", "both");

  const TrainingSettings usual{.steps = 100};
  for (const ModelDefinition& row : preset_zoo("small")) {
    Model model = build_model(row, usual.seed);
    convert_for_lengths(model, usual.t_len);
    const Grid grid = model.grid(usual.batch, usual.t_len);
    const auto engine = engine::make_fused_engine(model, {grid}, *runner);
    engine->restart(model.values);
    engine::Batches batches(grid, usual.seed, usual.steps);
    BestRate steps;
    for (int step = 0; step < usual.steps; ++step) {
      engine->feed(step, batches.draw(1));
      steps.measure([&] {
        engine->step();
        return 1.0;
      });
    }
    const double adding = 100 * steps.per_second * 3 * engine->forward_flops() / flops.per_second;
    const double raising =
        100 * steps.per_second * exponentials_in_a_step(model, grid) / exponentials.per_second;
    fmt::print("{:24}{:8.0f}{:14.0f}%{:13.0f}%{:5.0f}%\n", row.name, steps.per_second, adding,
               raising, adding + raising);
  }
}

}  // namespace
}  // namespace lockstep::kernels

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  if (argc > 1) {
    fmt::print("This takes no flags. It times the small models on every core, for some seconds.\n");
    return argv[1] == std::string_view("--help") ? 0 : 2;
  }
  lockstep::kernels::report();
}
