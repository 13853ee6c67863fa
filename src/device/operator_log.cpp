#include "device/operator_log.h"

#include <ATen/record_function.h>

#include <algorithm>
#include <mutex>

#include "core/stopwatch.h"

namespace lockstep {
namespace {

/// LibTorch's callbacks are plain functions, so their state is global.
struct Shared {
  std::mutex mutex;
  Stopwatch clock;
  std::vector<OperatorLog::Call> calls;
};

Shared& shared() {
  static Shared state;
  return state;
}

struct Started final : at::ObserverContext {
  double seconds = shared().clock.seconds();
};

std::unique_ptr<at::ObserverContext> on_start(const at::RecordFunction& /*call*/) {
  return std::make_unique<Started>();
}

void on_end(const at::RecordFunction& call, at::ObserverContext* context) {
  const std::lock_guard lock(shared().mutex);
  shared().calls.push_back({call.name(), call.threadId(), static_cast<Started*>(context)->seconds,
                            shared().clock.seconds()});
}

}  // namespace

OperatorLog::OperatorLog()
    : handle_(at::addThreadLocalCallback(at::RecordFunctionCallback(on_start, on_end))) {
  shared().clock = Stopwatch();
}

OperatorLog::~OperatorLog() {
  at::removeCallback(handle_);
  shared().calls = {};
}

std::vector<OperatorLog::Call> OperatorLog::calls() const {
  const std::lock_guard lock(shared().mutex);
  return shared().calls;
}

void FallbackLog::process(const c10::Warning& warning) {
  const std::string& text = warning.msg();
  if (text.find("will fall back to run on the CPU") == std::string::npos) {
    return outer_->process(warning);
  }
  // "The operator 'aten::name' is not currently supported ..."
  const size_t open = text.find('\'');
  const size_t close = text.find('\'', open + 1);
  const std::string name =
      close == std::string::npos ? text : text.substr(open + 1, close - open - 1);
  if (std::find(operators_.begin(), operators_.end(), name) == operators_.end()) {
    operators_.push_back(name);
  }
}

}  // namespace lockstep
