// The reference path must ask for nothing that MPS lacks. This records what it dispatches on the
// CPU, and looks each operator up in the table from which LibTorch itself was generated.

#include <ATen/core/Tensor.h>
#include <ATen/ops/ones.h>
#include <ATen/record_function.h>
#include <dlfcn.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <sstream>

#include "device/device.h"
#include "engine/engine.h"
#include "ops/reference/mps_forms.h"

namespace lockstep {
namespace {

using ::testing::Contains;
using ::testing::IsEmpty;
using ::testing::IsSubsetOf;
using Names = std::set<std::string>;

struct Dispatched {
  /// Each call, after the calls that it was made from.
  std::set<std::vector<std::string>> chains;
  /// The operators that we or autograd called, by the types that they took or gave.
  std::map<at::ScalarType, Names> by_type;
};

/// LibTorch's callbacks are plain functions, so their state is global.
class DispatchRecorder {
 public:
  static Dispatched record(const std::function<void()>& work) {
    seen_ = {};
    const auto handle = at::addThreadLocalCallback(at::RecordFunctionCallback(enter, leave)
                                                       .needsInputs(true)
                                                       .needsOutputs(true)
                                                       .scopes({at::RecordScope::FUNCTION}));
    work();
    at::removeCallback(handle);
    return seen_;
  }

 private:
  /// Autograd's engine reports its own steps in the same scope.
  static bool is_operator(const at::RecordFunction& call) {
    return !std::string_view(call.name()).starts_with("autograd::");
  }

  static void note_types(std::span<const c10::IValue> values) {
    if (chain_.size() > 1) return;
    for (const c10::IValue& value : values) {
      std::vector<at::Tensor> tensors;
      if (value.isTensorList()) tensors = value.toTensorVector();
      if (value.isTensor()) tensors = {value.toTensor()};
      for (const at::Tensor& tensor : tensors) {
        // A wrapped number is a scalar argument, which stays on the host.
        if (!tensor.defined() || tensor.unsafeGetTensorImpl()->is_wrapped_number()) continue;
        seen_.by_type[tensor.scalar_type()].insert(chain_[0]);
      }
    }
  }

  static std::unique_ptr<at::ObserverContext> enter(const at::RecordFunction& call) {
    if (!is_operator(call)) return nullptr;
    const std::string name = call.name();
    const std::string overload = call.overload_name();
    chain_.push_back(name.substr(name.rfind(':') + 1) + (overload.empty() ? "" : "." + overload));
    seen_.chains.insert(chain_);
    note_types({call.inputs().data(), call.inputs().size()});
    return nullptr;
  }

  static void leave(const at::RecordFunction& call, at::ObserverContext* /*context*/) {
    if (!is_operator(call)) return;
    note_types(call.outputs());
    chain_.pop_back();
  }

  static inline Dispatched seen_;
  static inline std::vector<std::string> chain_;
};

/// Set-up, a step with each update method, and reading back: for every row and precision, on short
/// lines and on ones long enough for the FFT and for several blocks of a scan.
void use_reference_path() {
  const auto cpu = open_device({"cpu", 1});
  std::vector<ModelDefinition> zoo = preset_zoo("small");
  for (ModelDefinition& row : zoo) row.lattice = Lattice::random({2, 3}, 0.25, 11);
  zoo.push_back(llama_preset("small"));
  for (ModelDefinition& row : zoo) {
    row.depth = 2;
    const Model model = build_model(row, 1);
    for (const auto& [objective, t_len, precision] :
         {std::tuple(engine::Objective::kTask, 33, Precision::kFp32),
          std::tuple(engine::Objective::kCheck, 3, Precision::kFp32),
          std::tuple(engine::Objective::kTask, 3, Precision::kFp16),
          std::tuple(engine::Objective::kCheck, 3, Precision::kFp16),
          std::tuple(engine::Objective::kTask, 3, Precision::kBf16)}) {
      const Grid grid = model.grid(1, t_len);
      const auto engine = engine::make_reference_engine(model, {grid, objective}, *cpu, precision);
      engine->restart(model.values);
      engine->feed(0, std::vector<float>(engine::slot_size(grid), 1));
      engine->step();
      for (size_t method = 1; method < engine->update_methods().size(); ++method) {
        engine->choose_update_method(method);
        engine->run(engine::Part::kUpdate);
      }
      engine->observations();
      engine->read(engine::Quantity::kGradients);
      engine->losses(1);
    }
  }
  const at::Tensor x = at::ones({2}).requires_grad_();
  (reference::softplus_for_mps(x) + reference::expm1_for_mps(x)).sum().backward();
}

const Dispatched& reference_dispatches() {
  static const Dispatched once = DispatchRecorder::record(use_reference_path);
  return once;
}

/// native_functions.yaml, which PyTorch's Python package carries beside its libraries.
class OperatorTable {
 public:
  static std::filesystem::path location() {
    if (const char* named = std::getenv("LOCKSTEP_NATIVE_FUNCTIONS")) return named;
    Dl_info library{};
    if (dladdr(dlsym(RTLD_DEFAULT, "_ZN2at13globalContextEv"), &library) == 0) return {};
    return std::filesystem::path(library.dli_fname).parent_path() /
           "../../torchgen/packaged/ATen/native/native_functions.yaml";
  }

  explicit OperatorTable(const std::filesystem::path& path) {
    std::ifstream file(path);
    Entry* entry = nullptr;
    for (std::string line; std::getline(file, line);) {
      std::istringstream words(line.substr(0, line.find('#')));
      std::string word;
      if (line.starts_with("- func: ")) entry = &entries_[line.substr(8, line.find('(') - 8)];
      if (line.starts_with("  structured_delegate:")) words >> word >> entry->delegate;
      // Lines of a dispatch section read "    CPU, CUDA: kernel".
      while (line.starts_with("    ") && words >> word && word.find_first_of(",:") != word.npos) {
        entry->keys.insert(word.substr(0, word.size() - 1));
      }
    }
  }

  /// The operator of a chain that would have no kernel on MPS, or nothing.
  std::string lacking(const std::vector<std::string>& chain) const {
    // These choose their kernels by the device, so what they call on the CPU says nothing.
    static const Names choosers{"lstm.input",
                                "convolution",
                                "convolution_backward",
                                "scaled_dot_product_attention",
                                "mkldnn_rnn_layer_backward",
                                "_scaled_dot_product_flash_attention_for_cpu_backward"};
    for (const std::string& name : chain) {
      if (choosers.contains(name)) return {};
      const auto entry = entries_.find(name);
      if (entry == entries_.end()) return name;
      const std::string& delegate = entry->second.delegate;
      const Names& keys = (delegate.empty() ? entry->second : entries_.at(delegate)).keys;
      if (keys.contains("MPS")) return {};
      const auto is_composite = [](const std::string& key) { return key.starts_with("Composite"); };
      if (!keys.empty() && std::ranges::none_of(keys, is_composite)) return name;
      if (keys.contains("CPU")) return {};  // its portable form is not the one that ran
    }
    return {};
  }

 private:
  struct Entry {
    std::string delegate;
    Names keys;  // none if it is made of other operators
  };
  std::map<std::string, Entry> entries_;
};

TEST(MpsSupport, TheReferencePathUsesOnlyItsTypes) {
  std::map<at::ScalarType, Names> others = reference_dispatches().by_type;
  EXPECT_THAT(others[at::kFloat], Contains("gelu_backward"));
  EXPECT_THAT(others[at::kFloat], Contains("_fused_adamw_.tensor_lr"));
  // MPS has complex numbers for these, by PyTorch's own tests, but no pow, inverse or cumsum.
  const Names complex{"fft_rfft",    "fft_irfft",       "_fft_r2c",     "_fft_c2c", "mul.Tensor",
                      "mul_.Scalar", "sum.dim_IntList", "_conj",        "real",     "copy_",
                      "new_zeros",   "narrow",          "slice.Tensor", "view"};
  EXPECT_THAT(others[at::kComplexFloat], IsSubsetOf(complex));
  for (const auto type :
       {at::kFloat, at::kHalf, at::kBFloat16, at::kLong, at::kByte, at::kBool, at::kComplexFloat}) {
    others.erase(type);
  }
  EXPECT_THAT(others, IsEmpty());
}

TEST(MpsSupport, TheReferencePathUsesOnlyItsOperators) {
  if (!std::filesystem::exists(OperatorTable::location())) {
    GTEST_SKIP() << "this LibTorch has no native_functions.yaml; see LOCKSTEP_NATIVE_FUNCTIONS";
  }
  const OperatorTable table(OperatorTable::location());
  EXPECT_EQ(table.lacking({"gru.input", "mkldnn_linear", "mm"}), "mkldnn_linear");
  EXPECT_EQ(table.lacking({"gru.input", "addmm", "mkldnn_linear"}), "");
  Names lacking;
  for (const auto& chain : reference_dispatches().chains) lacking.insert(table.lacking(chain));
  EXPECT_EQ(lacking, Names{""});
}

}  // namespace
}  // namespace lockstep
