#pragma once

// From an oracle's figures to its `Check`. A run and the reader of its manifest both come this way,
// so a stored record that contradicts its own figures fails.

#include "checks/bits.h"
#include "records/manifest.h"

namespace lockstep::checks {

// The values of `WitnessRecord::kind`.
inline constexpr const char* kKnownAnswers = "known answers";
inline constexpr const char* kSecondProcessor = "second processor";

/// `difference` replaces what `witness` says of the outcome.
Check check_of(WitnessRecord witness, const Manifest& run,
               const std::optional<BitDifference>& difference);
Check check_of(Verification verification, const Manifest& run);
Check check_of(AuditRecord audit);
Check check_of(ProbeRecord probe);
/// Nothing unless the ranks repeated some of each other's steps.
std::optional<Check> check_of(const ExchangeRecord& exchange);

/// Of an item that passed: "matches the known answers and float64; operators audited".
std::string evidence_text(const Item& item);

bool is_wrong(const OperatorRecord& audited);

/// Names the path, phase, layer and tensor of the first failure; empty if there is none.
std::string failure_message(const std::vector<PathCheck>& passes);

/// For the first loss that is not finite. That alone does not show what is at fault.
std::optional<Failure> unfinite_loss(const std::vector<double>& losses);

/// Takes the blame off the machine where the checks together say so: for such a loss that a second
/// processor met too, and for wrong bits that another rank may have made in an unchecked step.
void place_failure(Item& item);

/// What this rank has to do with a fault that all of its ranks record.
Failure failure_of(const RankFault& fault, int64_t rank, std::string message);

/// LibTorch and its libraries tell of a lack of memory only in the text of their errors.
bool is_out_of_host_memory(const std::string& error);
bool is_out_of_memory(const std::string& error);

/// For an exception. The request is at fault for a lack of memory, and `otherwise` for the rest.
Failure failure_to_run(std::string error, Culprit otherwise);

}  // namespace lockstep::checks
