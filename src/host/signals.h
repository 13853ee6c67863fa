#pragma once

namespace lockstep::host {

/// Turns SIGINT, SIGTERM and SIGHUP into a request to stop.
void catch_stop_signals();
/// Lets them end the process again.
void release_stop_signals();

/// Makes a closed pipe or a limit on file sizes fail the write, and not end the process.
void ignore_write_signals();

/// The signal that asked to stop, or 0.
int stop_signal();

/// Dies of the signal, so that a calling shell's loop stops too.
[[noreturn]] void die_of(int signal);

}  // namespace lockstep::host
