#pragma once

// What is said of a wrong call, and the files that show it.

#include <map>

#include "audit/judge.h"

namespace lockstep::audit {

/// `place` is as in "step 0, layer 3, backward", or empty.
std::string finding_message(const Call& call, const Judgement& judgement, const std::string& place);

/// A script and the tensors that it reads, by their paths. None if the output was misshapen.
std::map<std::string, std::string> reproducer(const Call& call, const Judgement& judgement);

}  // namespace lockstep::audit
