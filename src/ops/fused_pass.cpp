#include "ops/fused_pass.h"

#include <utility>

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
  if (int64_t{std::max(space.chunk_rows(), space.length)} * width > (1 << 24)) {
    throw NoFusedKernel("the fused kernels take at most 2^24 values in a line or a chunk of rows");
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

const int* FusedPass::destinations(int rows, int columns, const IndexMap& source) {
  std::vector<int> places;
  for (int i = 0; i < rows; ++i) {
    for (int j = 0; j < columns; ++j) places.push_back(source(i, j));
  }
  return recorder_.table(places);
}

void FusedPass::sum_into(const Param& param, Value rows, const Buffer& terms) {
  sum_rows(rows, terms.width, gradient(param), nullptr, [&](kernels::Matrix partial) {
    return kernels::ColumnSum{use(terms), partial, terms.width, 1};
  });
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
