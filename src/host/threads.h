#pragma once

namespace lockstep::host {

/// Throws `Error` unless `pools` pools of `threads` threads each can run at once. LibTorch's own
/// pools would wait for good, or end the process, if one of theirs did not start.
void check_threads_can_start(int threads, int pools);

}  // namespace lockstep::host
