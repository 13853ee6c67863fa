#pragma once

// What an audit has found so far.

#include <map>
#include <set>

#include "audit/judge.h"
#include "lockstep/results.h"

namespace lockstep::audit {

/// The judgement of anything that is counted as a call: an operator's, a region's or a value's.
struct Entry {
  std::string name;
  std::string not_judged = {};  // why; empty if it was
  double share = 0;
  bool sampled = false;
};

class Ledger {
 public:
  /// `whole` is as for `judge`.
  explicit Ledger(bool whole) : whole_(whole) {}

  /// `call` holds the arguments as they were before it, on their devices if it was wrong.
  void note(const Call& call, const Judgement& judgement, const std::string& place);
  /// Returns whether it is the first wrong one of its name, for which `add_finding` must follow.
  bool note(const Entry& entry);
  void add_finding(std::string message, WrongCall call);
  void add_gap(std::string gap) { gaps_.insert(std::move(gap)); }

  /// Few, once an operator has been wrong.
  int most_nudges(const std::string& name) const;
  size_t findings() const { return findings_.size(); }
  AuditRecord record() const;
  const std::map<std::string, std::string>& files() const { return files_; }

 private:
  bool whole_;
  std::map<std::string, OperatorRecord> operators_;
  std::vector<std::string> findings_;
  std::vector<WrongCall> wrong_calls_;
  std::map<std::string, std::string> files_;
  std::set<std::string> gaps_;
  std::vector<std::string> first_not_finite_;
  std::set<std::string> kinds_made_;
  std::set<StandIn> wrong_families_;  // of backends' operators that were wrong going forward
};

}  // namespace lockstep::audit
