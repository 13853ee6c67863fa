#pragma once

// The fused path's pass. Operators emit their forward stages and leave a function that emits the
// backward ones; `record_backward` calls those in reverse. Nothing is computed here.

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "kernels/plan/recorder.h"
#include "ops/pass.h"

namespace lockstep {

using kernels::Buffer;

/// Where a parameter and its gradient are on the device.
struct ParameterAddress {
  float* weight = nullptr;
  float* gradient = nullptr;
};

/// The position in a parameter of row i, column j of some view of it. It must be the sum of a
/// term in i and a term in j.
using IndexMap = std::function<int(int i, int j)>;

class FusedPass final : public Pass {
 public:
  struct Observation {
    std::string layer;
    std::string name;
    Value value;
    kernels::Rows rows;
  };

  /// `width` is the model's, and chooses between the narrow plan and the wide one. With `snaps`,
  /// products take bf16 operands on a grid.
  FusedPass(Grid grid, int width, bool snaps, kernels::Recorder& recorder,
            std::vector<ParameterAddress> parameters, bool observing);

  FusedPass* fused() override { return this; }
  void observe(const std::string& name, Value x) override;
  const std::vector<Observation>& observations() const { return observations_; }
  kernels::Recorder& recorder() { return recorder_; }
  const kernels::Tiling& tiling() const { return recorder_.tiling(); }
  bool wide() const { return wide_; }
  bool in_bf16() const { return snaps_; }
  /// Whether products whose shortest sum is this long take the grid. Matrix units take 16 steps
  /// at once, so shorter ones stay in fp32.
  bool snaps(int shortest_sum) const { return snaps_ && shortest_sum >= 16; }
  /// On the device, for each pair of axes that `regroup` has met.
  std::map<std::pair<Axis, Axis>, const int*>& gather_tables() { return gather_tables_; }
  /// On the device, for each width of heads that have been turned by their position.
  std::map<int, const float*>& circles() { return circles_; }
  /// By the id of each buffer whose squares wait in a `kernels::Tally`: along it, and down it.
  std::map<int, std::pair<Buffer, Buffer>>& tallies() { return tallies_; }

  /// By the id and the columns of each buffer that `kernels::SnapRuns` has read: what it made.
  std::map<std::array<int, 3>, Buffer>& snapped_runs() { return snapped_runs_; }

  // What the operators of ops/task_ops.h share with the engine.
  kernels::FeedSlots feed = {};
  float* loss = nullptr;

  // Values and buffers.
  Value wrap(kernels::RowSpace space, const Buffer& data);
  Value create(kernels::RowSpace space, int width);
  Value create(Value like, int width) { return create(space(like), width); }
  Buffer allocate(Value like, int width) { return recorder_.allocate(space(like).rows(), width); }
  Buffer buffer(Value x) const { return nodes_[x.id].data; }
  static kernels::RowSpace space(Value x) { return {x.lines, x.length}; }

  /// The arguments of the next stage; see `Recorder::use`.
  kernels::Matrix use(const Buffer& data) { return recorder_.use(data); }
  kernels::Matrix use(Value x) { return use(buffer(x)); }
  kernels::Matrix use_whole(const Buffer& data) { return recorder_.use_whole(data); }
  kernels::Matrix use_whole(Value x) { return use_whole(buffer(x)); }
  kernels::TypedMatrix use_typed(const Buffer& data) { return {use_whole(data), data.is_bf16}; }
  kernels::Bf16Matrix use_bf16(const Buffer& data) {
    const kernels::Matrix memory = use_whole(data);
    return {reinterpret_cast<kernels::Bf16*>(memory.data), memory.stride};
  }

  // Stages, by what each of their rows depends on.
  template <class Stage>
  void per_row(Value rows, const Stage& stage) {
    emit(rows, 1, false, stage);
  }
  template <class Stage>
  void per_line(Value rows, const Stage& stage) {
    emit(rows, rows.length, false, stage);
  }
  /// See `kernels::Placement`.
  template <class Stage>
  void emit(Value rows, int granule, bool barrier, const Stage& stage) {
    emit({.space = space(rows),
          .granule = granule,
          .barrier = barrier,
          .kernel = wide_ ? kernels::kWideKernel<Stage> : kernels::Kernel::kNarrow},
         stage);
  }
  template <class Stage>
  void emit(const kernels::Placement& placement, const Stage& stage) {
    if (!backward_) recorder_.set_label(kernels::Part::kForward, layer());
    recorder_.emit(placement, stage);
  }

  // Parameters.
  float* weight(const Param& param) const { return parameters_[param.index].weight; }
  float* weight(const std::optional<Param>& param) const {
    return param ? weight(*param) : nullptr;
  }
  /// For the one stage that writes it.
  float* gradient(const Param& param);
  /// For a later one that adds to it.
  float* written_gradient(const Param& param) const;
  /// A (rows, columns) view of a parameter, copied at the start of each step. Emits a `Reorder`.
  kernels::Rows reordered(const Param& param, int rows, int columns, const IndexMap& source,
                          bool as_rates = false);
  /// The same, laid out as the device's products read their weights.
  kernels::Rows packed(const Param& param, int depth, int columns, const IndexMap& source);
  bool weights_in_panels() const { return tiling().weights_in_panels && !wide_; }
  /// Such a view, for `sum_rows` to put its gradient in place.
  kernels::Order order(int rows, int columns, const IndexMap& source);

  /// Sums `size` numbers over rows, into `out`. `make_stage(partial)` gives the stage that sums
  /// each of the `chunks` pieces; see kernels/stages/reduce.h.
  template <class MakeStage>
  void sum_rows(kernels::Placement pieces, int chunks, int size, float* out, kernels::Order order,
                MakeStage make_stage) {
    const Buffer partial = recorder_.allocate(chunks, size);
    pieces.section = std::max(pieces.section, kernels::Section::kRowSums);
    recorder_.emit(pieces, make_stage(use_whole(partial)));
    const int unit = std::max(order.columns, 1);
    recorder_.emit_flat(kernels::Section::kChunkSums, size,
                        std::max(flat_tile(size) / unit, 1) * unit,
                        kernels::SumChunks{use_whole(partial), out, order, chunks});
  }
  /// `sum_rows` of the first `size` numbers from every `period`-th row of `terms`.
  void sum_columns(Value rows, const Buffer& terms, int size, int period, float* out,
                   kernels::Order order = {});
  /// The gradient of `param` is the sum of the rows of `terms`.
  void sum_into(const Param& param, Value rows, const Buffer& terms);

  // The backward pass.
  void on_backward(std::function<void()> record);
  /// The sum of all that has flowed into x so far. May emit stages.
  Buffer gradient(Value x);
  /// A buffer for the next stage to fill with its share of x's gradient.
  Buffer new_gradient(Value x);
  /// Counts a finished buffer as a share of x's gradient.
  void add_gradient(Value x, const Buffer& share) { nodes_[x.id].shares.push_back(share); }
  /// Makes `gradient(x)` end up in this buffer.
  void set_gradient_home(Value x, const Buffer& home) { nodes_[x.id].home = home; }
  void stop_gradient(Value x) { nodes_[x.id].needs_gradient = false; }
  bool needs_gradient(Value x) const { return nodes_[x.id].needs_gradient; }
  void record_backward();

 private:
  struct Node {
    Buffer data;
    Buffer home;
    std::vector<Buffer> shares;
    bool home_taken = false;
    bool needs_gradient = true;
  };
  struct TapeEntry {
    std::string layer;
    std::function<void()> record;
  };

  /// How many of `size` elements a team copies or adds up.
  int flat_tile(int64_t size) const {
    return tiling().whole_chunks || size > (1 << 17) ? 2048 : 256;
  }

  kernels::Recorder& recorder_;
  std::vector<ParameterAddress> parameters_;
  std::vector<bool> gradient_taken_;
  bool wide_;
  bool snaps_;
  bool backward_ = false;
  std::vector<Node> nodes_;
  std::vector<TapeEntry> tape_;
  std::vector<Observation> observations_;
  std::map<std::pair<Axis, Axis>, const int*> gather_tables_;
  std::map<int, const float*> circles_;
  std::map<int, std::pair<Buffer, Buffer>> tallies_;
  std::map<std::array<int, 3>, Buffer> snapped_runs_;
};

}  // namespace lockstep
