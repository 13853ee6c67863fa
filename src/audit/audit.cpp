#include "lockstep/audit.h"

#include <ATen/SequenceNumber.h>
#include <c10/util/ScopeExit.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <pthread.h>
#include <torch/csrc/autograd/function.h>
#include <torch/library.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <mutex>
#include <set>
#include <utility>

#include "audit/backlog.h"
#include "audit/finding.h"
#include "audit/unseen_writes.h"
#include "lockstep/error.h"

namespace lockstep {
namespace {

using audit::Call;
using audit::Stack;
using c10::DispatchKey;
using c10::DispatchKeySet;

/// The one key that every LibTorch leaves to others and attaches no meaning to. It lies above
/// autocast and autograd. Autograd carries a thread's keys to its workers.
constexpr DispatchKey kKey = DispatchKey::DeferredInit;

/// What the audit's own calls must not be seen by.
constexpr DispatchKeySet kAbove = c10::autograd_dispatch_keyset_with_ADInplaceOrView |
                                  c10::autocast_dispatch_keyset | c10::python_ks |
                                  DispatchKeySet(kKey);

/// Whether a layer below will make other calls in this one's place, which come back to us: autocast
/// with cast arguments, a transform with unwrapped ones, or a composite operator with its parts.
bool comes_back(const c10::OperatorHandle& op, DispatchKeySet keys) {
  if (keys.highestFunctionalityKey() > DispatchKey::Tracer ||
      keys.has(DispatchKey::Functionalize)) {
    return true;
  }
  const DispatchKey backend =
      (keys & DispatchKeySet(DispatchKeySet::FULL_AFTER, DispatchKey::BackendSelect))
          .highestPriorityTypeId();
  return op.hasKernelForDispatchKey(DispatchKey::CompositeImplicitAutograd) &&
         !op.hasKernelForDispatchKey(backend);
}

/// Views, allocations and questions about a tensor have no values of their own to judge.
bool computes(const Call& call) {
  using enum audit::Arithmetic;
  if (call.op.hasTag(at::Tag::inplace_view) || call.rule.arithmetic == kNone ||
      call.rule.arithmetic == kAllocation) {
    return false;
  }
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    if (call.writes(i)) return true;
  }
  return call.rule.arithmetic == kCopy ||
         std::ranges::any_of(call.op.schema().returns(), [](const c10::Argument& result) {
           return result.alias_info() == nullptr && result.type()->str().starts_with("Tensor");
         });
}

bool is_plain(const at::Tensor& x) {
  return x.layout() == at::kStrided && !x.is_nested() && !x.is_quantized() && !x.is_meta() &&
         !x._is_zerotensor() && !x.key_set().has(DispatchKey::Python);
}

/// The call with copies of whatever it is about to overwrite.
Call preserved(const Call& call) {
  const audit::Tensors written = audit::written_by(call);
  return audit::map_tensors(call, [&](const at::Tensor& x) {
    const bool changes =
        std::ranges::any_of(written, [&](const auto& w) { return w.is_alias_of(x); });
    return changes ? audit::copy_as_laid_out(x, x.device()) : x;
  });
}

/// Dropout is random, but returns its mask. Given that, it computes what its own gradient does.
Call dropout_given_mask(const Call& dropout, const c10::IValue& mask) {
  const bool training = dropout.argument({"train"}).toOptional<bool>().value_or(true);
  const double kept = training ? 1 - dropout.argument({"p"}).toDouble() : 1;
  Call call{
      .op = c10::Dispatcher::singleton().findSchemaOrThrow("aten::native_dropout_backward", ""),
      .arguments = {dropout.arguments[0], mask, kept == 0 ? 0 : 1 / kept},
      .stands_for = dropout.name()};
  audit::note_allowances(call);
  return call;
}

}  // namespace

class Audit::State {
 public:
  explicit State(Coverage coverage) : coverage_(coverage) {
    [[maybe_unused]] static const torch::Library* const registered = [] {
      auto* library = new torch::Library(torch::Library::IMPL, "_", kKey, __FILE__, __LINE__);
      library->fallback(torch::CppFunction::makeFromBoxedFunction<&intercept>());
      // A child, such as a data loader's worker, has neither the audit's threads nor its GPU.
      pthread_atfork(nullptr, nullptr, [] { running_ = nullptr; });
      return library;  // for good: the dispatcher may not change while other threads use it
    }();
    State* none = nullptr;
    if (!running_.compare_exchange_strong(none, this)) throw Error("another audit is running");
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() { running_ = nullptr; }

  /// Takes the lock, with every call so far judged.
  std::unique_lock<std::mutex> settle() {
    std::unique_lock lock(mutex);
    const c10::impl::ExcludeDispatchKeyGuard unseen(kAbove);
    backlog_.clear();
    return lock;
  }

  std::mutex mutex;  // autograd has a thread for each device
  std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
  std::vector<int64_t> steps;
  std::map<uint64_t, std::string> layers;  // by the number of their first autograd node
  std::map<std::string, OperatorRecord> operators;
  std::vector<std::string> findings;
  std::map<std::string, std::string> files;
  std::set<std::string> gaps;
  std::vector<std::string> first_not_finite;

 private:
  static void intercept(const c10::OperatorHandle& op, DispatchKeySet keys, Stack* stack) {
    keys = keys & DispatchKeySet(DispatchKeySet::FULL_AFTER, kKey);
    State* const state = running_;
    if (state == nullptr) return op.redispatchBoxed(keys, stack);
    if (comes_back(op, keys)) {
      const auto restore =
          c10::make_scope_exit([outer = std::exchange(caller_, &op)] { caller_ = outer; });
      return op.redispatchBoxed(keys, stack);
    }
    const c10::impl::ExcludeDispatchKeyGuard outermost_only(kKey);
    state->run(op, keys, *stack);
  }

  void run(const c10::OperatorHandle& op, DispatchKeySet keys, Stack& stack) {
    const Call call{op, {stack.end() - std::ssize(op.schema().arguments()), stack.end()}};
    if (!computes(call)) {
      op.redispatchBoxed(keys, &stack);
      if (call.rule.arithmetic != audit::Arithmetic::kAllocation) return;
      // LibTorch's own composites fill a tensor from a list of numbers in that way.
      if (caller_ != nullptr && caller_->operator_name().name.starts_with("aten::") &&
          caller_->hasKernelForDispatchKey(DispatchKey::CompositeImplicitAutograd))
        return;
      const std::lock_guard lock(mutex);
      return unseen_writes_.note_allocation(
          {stack.end() - std::ssize(op.schema().returns()), stack.end()});
    }
    if (const std::lock_guard lock(mutex); unseen_writes_.are_read_by(call)) {
      gaps.insert(call.name() + " read a tensor that no operator wrote, such as a custom kernel's");
    }
    const char* const kNotPlain = "its tensors are not plain dense ones";
    audit::Judgement judgement;
    judgement.not_judged = std::ranges::all_of(audit::tensors_in(call.arguments), is_plain)
                               ? audit::reason_to_pass_over(call)
                               : kNotPlain;
    Call before = call;
    if (judgement.not_judged.empty()) {
      const c10::impl::ExcludeDispatchKeyGuard unseen(kAbove);
      before = preserved(call);
      audit::note_allowances(before);
    }
    op.redispatchBoxed(keys, &stack);

    const c10::impl::ExcludeDispatchKeyGuard unseen(kAbove);
    const Stack results(stack.end() - std::ssize(op.schema().returns()), stack.end());
    if (!std::ranges::all_of(audit::tensors_in(results), is_plain))
      judgement.not_judged = kNotPlain;
    if (call.name() == "aten::native_dropout" && judgement.not_judged != kNotPlain) {
      return judge(dropout_given_mask(call, results[1]), {{"result", results[0].toTensor()}});
    }
    if (judgement.not_judged.empty()) return judge(before, audit::outputs_of(call, results));
    const std::lock_guard lock(mutex);
    note(before, judgement, {});
  }

  void judge(const Call& call, std::vector<audit::Output> outputs) {
    constexpr int kMostNudges = 32;
    std::unique_lock lock(mutex);
    const int most_nudges = operators[call.name()].worst_share > 1 ? 1 : kMostNudges;
    if (audit::Backlog::takes(call, outputs)) {
      return backlog_.add(call, std::move(outputs), place(), most_nudges);
    }
    lock.unlock();
    const audit::Judgement judgement =
        audit::judge(call, outputs, most_nudges, coverage_ == Coverage::kWhole);
    lock.lock();
    // So that the earliest comes first.
    if (judgement.is_wrong() || judgement.made != nullptr) backlog_.clear();
    note(call, judgement, place());
  }

  /// Under the lock.
  void note(const Call& call, const audit::Judgement& judgement, const std::string& where) {
    constexpr size_t kMostReproducers = 8;  // each holds a call's tensors
    OperatorRecord& record = operators[call.name()];
    ++record.calls;
    // One of each, since a harmless infinity must not hide a later NaN.
    if (judgement.made != nullptr && kinds_made_.insert(judgement.made).second) {
      first_not_finite.push_back(fmt::format("{} made the first {}{}", call.name(), judgement.made,
                                             where.empty() ? "" : " (" + where + ")"));
    }
    const audit::StandIn family = call.rule.stand_in;
    const bool backward = call.is_backward();
    const bool inherits = backward && wrong_families_.contains(family);
    if (inherits || !judgement.not_judged.empty()) {
      record.not_judged =
          inherits ? "it reads what a wrong call saved for it" : judgement.not_judged;
      if (record.not_judged != audit::kOnlyDraws)
        gaps.insert(call.name() + ": " + record.not_judged);
      return;
    }
    if (judgement.sampled && coverage_ == Coverage::kWhole)
      gaps.insert(call.name() + ": it is so large that only a sample was judged");
    ++record.judged;
    record.sampled += judgement.sampled;
    const bool first_wrong = judgement.is_wrong() && !(record.worst_share > 1);
    record.worst_share = std::fmax(record.worst_share, judgement.distance.share);
    if (!first_wrong) return;
    if (family != nullptr && !backward) wrong_families_.insert(family);
    findings.push_back(audit::finding_message(call, judgement, where));
    if (findings.size() <= kMostReproducers) files.merge(audit::reproducer(call, judgement));
  }

  std::string place() const {
    std::vector<std::string> parts;
    if (!steps.empty()) parts.push_back(fmt::format("step {}", steps.back()));
    const auto node = torch::autograd::get_current_node();
    const auto after = node ? layers.upper_bound(node->sequence_nr()) : layers.end();
    if (after != layers.begin()) parts.push_back(std::prev(after)->second);
    if (node) parts.emplace_back("backward");
    return fmt::format("{}", fmt::join(parts, ", "));
  }

  static inline std::atomic<State*> running_ = nullptr;
  static inline thread_local const c10::OperatorHandle* caller_ = nullptr;  // of the call in hand
  const Coverage coverage_;
  std::set<audit::StandIn> wrong_families_;  // of backends' operators that were wrong going forward
  audit::Backlog backlog_{coverage_ == Coverage::kWhole,
                          [this](const auto&... judged) { note(judged...); }};
  std::set<std::string> kinds_made_;
  audit::UnseenWrites unseen_writes_;
  c10::impl::IncludeDispatchKeyGuard included_{kKey};
};

Audit::Audit(Coverage coverage) : state_(std::make_unique<State>(coverage)) {}

Audit::~Audit() = default;

void Audit::enter_step(int64_t step) {
  const std::lock_guard lock(state_->mutex);
  state_->steps.push_back(step);
  state_->layers.clear();
}

void Audit::enter_layer(const std::string& name) {
  const std::lock_guard lock(state_->mutex);
  state_->layers[at::sequence_number::peek()] = name;
}

AuditRecord Audit::record() const {
  const auto lock = state_->settle();
  AuditRecord record;
  record.steps = state_->steps;
  record.seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - state_->start).count();
  record.findings = state_->findings;
  record.gaps = {state_->gaps.begin(), state_->gaps.end()};
  record.first_not_finite = state_->first_not_finite;
  for (const auto& [name, counts] : state_->operators) {
    record.operators.push_back(counts);
    record.operators.back().name = name;
    record.passed |= counts.judged > 0 && record.findings.empty();
  }
  return record;
}

std::map<std::string, std::string> Audit::reproducers() const {
  const auto lock = state_->settle();
  return state_->files;
}

}  // namespace lockstep
