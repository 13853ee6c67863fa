#pragma once

namespace lockstep::host {

/// Turns SIGINT, SIGTERM and SIGHUP into a request to stop. One that comes a second or more after
/// the first ends the process at once. A closed pipe or a limit on file sizes no longer ends it.
void catch_stop_signals();

/// The signal that asked to stop, or 0.
int stop_signal();

/// Dies of the signal, so that a calling shell's loop stops too.
[[noreturn]] void die_of(int signal);

}  // namespace lockstep::host
