#include "ops/fused/pass.h"

#include <utility>

#include "core/round_up.h"
#include "kernels/panels.h"

namespace lockstep {

FusedPass::FusedPass(Grid grid, int width, bool snaps, kernels::Recorder& recorder,
                     std::vector<ParameterAddress> parameters, bool observing)
    : Pass(std::move(grid), observing),
      recorder_(recorder),
      parameters_(std::move(parameters)),
      gradient_taken_(parameters_.size()),
      wide_(width >= recorder.tiling().wide_from),
      snaps_(snaps) {}

void FusedPass::observe(const std::string& name, Value x) {
  if (observing()) observations_.push_back({layer(), name, x, recorder_.keep(buffer(x))});
}

Value FusedPass::wrap(kernels::RowSpace space, const Buffer& data) {
  nodes_.push_back({data, {}, {}, false, true});
  return {this, static_cast<int>(nodes_.size()) - 1, space.lines, space.length, data.width};
}

Value FusedPass::create(kernels::RowSpace space, int width) {
  // Stages index within a tile, and within a line, by 32 bits. None of a Llama takes a whole line.
  const int64_t rows = std::max(space.chunk_rows(), grid().vocabulary > 0 ? 1 : space.length);
  if (rows > (1 << 20) || rows * width > (1 << 24)) {
    throw NoFusedKernel(
        "the fused kernels take at most 2^20 positions and 2^24 values in a line or a chunk of "
        "rows");
  }
  return wrap(space, recorder_.allocate(space.rows(), width));
}

float* FusedPass::gradient(const Param& param) {
  if (gradient_taken_[param.index]) {
    throw NoFusedKernel("the fused path cannot use one parameter twice");
  }
  gradient_taken_[param.index] = true;
  return parameters_[param.index].gradient;
}

float* FusedPass::written_gradient(const Param& param) const {
  if (!gradient_taken_[param.index]) throw NoFusedKernel("the fused embedding needs a tied head");
  return parameters_[param.index].gradient;
}

kernels::Order FusedPass::order(int rows, int columns, const IndexMap& source) {
  std::vector<int> offsets;
  for (int i = 0; i < rows; ++i) offsets.push_back(source(i, 0) - source(0, 0));
  for (int j = 0; j < columns; ++j) offsets.push_back(source(0, j));
  const int* table = recorder_.table(offsets);
  return {table, table == nullptr ? nullptr : table + rows, columns};
}

kernels::Rows FusedPass::reordered(const Param& param, int rows, int columns,
                                   const IndexMap& source, bool as_rates) {
  const kernels::Rows copy = recorder_.keep(recorder_.allocate(rows, columns));
  // A transposed weight is read down the rows, so a tile takes several, to use what it fetches.
  const int tile = flat_tile(int64_t{rows} * columns);
  const int part_columns = std::min(columns, tile / std::min(rows, 8));
  recorder_.emit(
      {.section = kernels::Section::kPrepare,
       .space = {rows, 1},
       .granule = tile / part_columns,
       .parts = kernels::ceil_div(columns, part_columns)},
      kernels::Reorder{weight(param), copy, order(rows, columns, source), part_columns, as_rates});
  return copy;
}

kernels::Rows FusedPass::packed(const Param& param, int depth, int columns,
                                const IndexMap& source) {
  if (snaps(std::min(depth, columns))) {
    using kernels::SnapWeights;
    const kernels::Rows copy = recorder_.keep(
        tiling().weights_in_panels
            ? recorder_.allocate(kernels::ceil_div(depth, kernels::kRunSteps),
                                 round_up(columns, kernels::kSnappedGroup) * kernels::kRunWords)
            : recorder_.allocate(depth, columns));
    recorder_.emit(
        {.section = kernels::Section::kPrepare,
         .space = {depth, 1},
         .granule = kernels::kRunSteps,
         .parts = kernels::ceil_div(columns, SnapWeights::kColumns)},
        SnapWeights{{weight(param), copy, order(depth, columns, source), SnapWeights::kColumns}});
    return copy;
  }
  if (!weights_in_panels()) return reordered(param, depth, columns, source);
  // All panels as one row. The padding repeats the last step and column.
  const int floats = kernels::panel_floats(depth);
  const auto in_panels = [&](int /*row*/, int i) {
    const int column = i / floats * kernels::kPanelColumns + kernels::panel_column(i % floats);
    return source(std::min(kernels::panel_step(i % floats), depth - 1),
                  std::min(column, columns - 1));
  };
  return {reordered(param, 1, kernels::panel_count(columns) * floats, in_panels).data, floats};
}

void FusedPass::sum_columns(Value rows, const Buffer& terms, int size, int period, float* out,
                            kernels::Order order) {
  const kernels::RowSpace all = space(rows);
  // A GPU's team holds 256 sums, so it takes several chunks of narrower rows.
  const int together =
      tiling().whole_chunks ? 1 : std::max(256 / std::max(size, kernels::kLanes), 1);
  sum_rows({.space = all, .granule = together * all.chunk_rows()}, all.chunks(), size, out, order,
           [&](kernels::Matrix partial) {
             return kernels::ColumnSum{use(terms), partial, size, period, all.chunk_rows()};
           });
}

void FusedPass::sum_into(const Param& param, Value rows, const Buffer& terms) {
  sum_columns(rows, terms, terms.width, 1, gradient(param));
}

void FusedPass::on_backward(std::function<void()> record) {
  tape_.push_back({layer(), std::move(record)});
}

Buffer FusedPass::new_gradient(Value x) {
  Node& node = nodes_[x.id];
  if (node.home.present() && !node.home_taken) {
    node.home_taken = true;
    node.shares.insert(node.shares.begin(), node.home);
    return node.home;
  }
  return node.shares.emplace_back(allocate(x, x.width));
}

Buffer FusedPass::gradient(Value x) {
  Node& node = nodes_[x.id];
  std::vector<Buffer>& shares = node.shares;
  if (shares.size() == 1 && node.home.present() == node.home_taken) return shares[0];
  // Never in place, but in the home: a share may also be another value's gradient.
  const Buffer sum = node.home.present() ? node.home : allocate(x, x.width);
  shares.resize(std::max<size_t>(shares.size(), 2));
  for (size_t i = 1; i < shares.size(); ++i) {
    per_row(x, kernels::Add{use(i == 1 ? shares[0] : sum), use(shares[i]), use(sum), x.width});
  }
  node.home_taken = node.home.present();
  shares = {sum};
  return sum;
}

void FusedPass::record_backward() {
  backward_ = true;
  for (auto entry = tape_.rbegin(); entry != tape_.rend(); ++entry) {
    recorder_.set_label(kernels::Part::kBackward, entry->layer);
    entry->record();
  }
}

}  // namespace lockstep
