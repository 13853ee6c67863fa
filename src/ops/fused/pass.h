#pragma once

// The fused path's pass. Operators emit their forward stages and leave a function that emits the
// backward ones; `record_backward` calls those in reverse. Nothing is computed here.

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

/// The position in a parameter of row i, column j of some view of it.
using IndexMap = std::function<int(int i, int j)>;

class FusedPass final : public Pass {
 public:
  struct Observation {
    std::string layer;
    std::string name;
    Value value;
    kernels::Rows rows;
  };

  FusedPass(Grid grid, kernels::Recorder& recorder, std::vector<ParameterAddress> parameters,
            bool observing);

  FusedPass* fused() override { return this; }
  void observe(const std::string& name, Value x) override;
  const std::vector<Observation>& observations() const { return observations_; }
  kernels::Recorder& recorder() { return recorder_; }
  /// On the device, for each pair of axes that `regroup` has met.
  std::map<std::pair<Axis, Axis>, const int*>& gather_tables() { return gather_tables_; }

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
    if (!backward_) recorder_.set_label(kernels::Part::kForward, layer());
    recorder_.emit({kernels::Section::kLayers, space(rows), granule, barrier}, stage);
  }

  // Parameters.
  float* weight(const Param& param) const { return parameters_[param.index].weight; }
  float* weight(const std::optional<Param>& param) const {
    return param ? weight(*param) : nullptr;
  }
  /// For the one stage that writes it.
  float* gradient(const Param& param);
  /// A (rows, columns) view of a parameter, copied at the start of each step. Emits a stage.
  kernels::Rows reordered(const Param& param, int rows, int columns, const IndexMap& source);
  /// The same, laid out as the device's products read their weights.
  kernels::Rows packed(const Param& param, int depth, int columns, const IndexMap& source);
  /// The `destination` of `sum_rows` for the gradient of such a view.
  const int* destinations(int rows, int columns, const IndexMap& source);

  /// Sums `size` numbers over the rows of a value, into `out`. `make_stage(partial)` gives the
  /// stage for the chunks; see kernels/stages/reduce.h.
  template <class MakeStage>
  void sum_rows(Value rows, int size, float* out, const int* destination, MakeStage make_stage) {
    const kernels::RowSpace all = space(rows);
    const Buffer partial = recorder_.allocate(all.chunks(), size);
    const auto stage = make_stage(use_whole(partial));
    recorder_.emit(sum_placement(all, size, stage.kSharing), stage);
    recorder_.emit_flat(kernels::Section::kChunkSums, size, flat_tile(),
                        kernels::SumChunks{use_whole(partial), out, destination, all.chunks()});
  }
  /// `sum_rows` of the first `size` numbers from every `period`-th row of `terms`.
  void sum_columns(Value rows, const Buffer& terms, int size, int period, float* out,
                   const int* destination = nullptr);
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

  kernels::Placement sum_placement(kernels::RowSpace rows, int size,
                                   kernels::Sharing sharing) const;
  int flat_tile() const { return recorder_.tiling().whole_chunks ? 2048 : 256; }

  kernels::Recorder& recorder_;
  std::vector<ParameterAddress> parameters_;
  std::vector<bool> gradient_taken_;
  bool observing_;
  bool backward_ = false;
  std::vector<Node> nodes_;
  std::vector<TapeEntry> tape_;
  std::vector<Observation> observations_;
  std::map<std::pair<Axis, Axis>, const int*> gather_tables_;
};

}  // namespace lockstep
