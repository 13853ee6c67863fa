#pragma once

// What LibTorch does on behalf of this thread, its backward passes included.

#include <c10/util/Exception.h>

#include <cstdint>
#include <string>
#include <vector>

namespace lockstep {

/// Notes the operators that run while it lives. One at a time.
class OperatorLog {
 public:
  struct Call {
    std::string name;
    uint64_t thread = 0;
    double begin = 0;  // host seconds since the log began
    double end = 0;
  };

  OperatorLog();
  OperatorLog(const OperatorLog&) = delete;
  OperatorLog& operator=(const OperatorLog&) = delete;
  ~OperatorLog();

  std::vector<Call> calls() const;

 private:
  uint64_t handle_;
};

/// Collects the operators that MPS hands to the CPU while it lives. Other warnings pass through.
class FallbackLog final : public c10::WarningHandler {
 public:
  FallbackLog() : outer_(c10::WarningUtils::get_warning_handler()), guard_(this) {}

  void process(const c10::Warning& warning) override;
  const std::vector<std::string>& operators() const { return operators_; }

 private:
  c10::WarningHandler* outer_;
  c10::WarningUtils::WarningHandlerGuard guard_;
  std::vector<std::string> operators_;
};

}  // namespace lockstep
