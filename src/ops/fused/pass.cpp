#include "ops/fused/pass.h"

#include <utility>

#include "kernels/panels.h"

namespace lockstep {

FusedPass::FusedPass(Grid grid, kernels::Recorder& recorder,
                     std::vector<ParameterAddress> parameters, bool observing)
    : Pass(std::move(grid)),
      recorder_(recorder),
      parameters_(std::move(parameters)),
      gradient_taken_(parameters_.size()),
      observing_(observing) {}

void FusedPass::observe(const std::string& name, Value x) {
  if (observing_) observations_.push_back({layer(), name, x, recorder_.keep(buffer(x))});
}

Value FusedPass::wrap(kernels::RowSpace space, const Buffer& data) {
  nodes_.push_back({data, {}, {}, false, true});
  return {this, static_cast<int>(nodes_.size()) - 1, space.lines, space.length, data.width};
}

Value FusedPass::create(kernels::RowSpace space, int width) {
  // Stages index within a tile, and within a line, by 32 bits.
  const int64_t rows = std::max(space.chunk_rows(), space.length);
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

kernels::Rows FusedPass::reordered(const Param& param, int rows, int columns,
                                   const IndexMap& source) {
  const Buffer copy = recorder_.allocate(rows, columns);
  std::vector<int> sources(static_cast<size_t>(rows) * copy.stride);
  for (int i = 0; i < rows; ++i) {
    for (int j = 0; j < columns; ++j) sources[i * copy.stride + j] = source(i, j);
  }
  const kernels::Rows view = recorder_.keep(copy);
  recorder_.emit_flat(kernels::Section::kPrepare, std::ssize(sources), flat_tile(),
                      kernels::Reorder{weight(param), view.data, recorder_.table(sources)});
  return view;
}

kernels::Rows FusedPass::packed(const Param& param, int depth, int columns,
                                const IndexMap& source) {
  if (!recorder_.tiling().weights_in_panels) return reordered(param, depth, columns, source);
  return reordered(param, kernels::panel_count(columns), kernels::panel_floats(depth),
                   [&](int panel, int i) {  // the padding repeats the last step and column
                     const int column = panel * kernels::kPanelColumns + kernels::panel_column(i);
                     return source(std::min(kernels::panel_step(i), depth - 1),
                                   std::min(column, columns - 1));
                   });
}

const int* FusedPass::destinations(int rows, int columns, const IndexMap& source) {
  std::vector<int> places;
  for (int i = 0; i < rows; ++i) {
    for (int j = 0; j < columns; ++j) places.push_back(source(i, j));
  }
  return recorder_.table(places);
}

kernels::Placement FusedPass::sum_placement(kernels::RowSpace rows, int size,
                                            kernels::Sharing sharing) const {
  kernels::Placement placement{kernels::Section::kRowSums, rows, rows.chunk_rows(), false};
  if (recorder_.tiling().whole_chunks) return placement;
  // A GPU's team holds 256 column sums, or 4096 sums of products.
  if (sharing == kernels::Sharing::kChunksShareATeam)
    placement.granule *= std::max(256 / std::max(size, kernels::kLanes), 1);
  if (sharing == kernels::Sharing::kTeamsShareAChunk)
    placement.parts = kernels::ceil_div(size, 4096);
  return placement;
}

void FusedPass::sum_columns(Value rows, const Buffer& terms, int size, int period, float* out,
                            const int* destination) {
  sum_rows(rows, size, out, destination, [&](kernels::Matrix partial) {
    return kernels::ColumnSum{use(terms), partial, size, period, space(rows).chunk_rows()};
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
