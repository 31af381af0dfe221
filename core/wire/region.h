// How a program that records a region of itself talks to the `stratrace record -p` that it has started.
//
// The tracer's standard input is a socket. The program sends one byte when the tracer may attach, and another
// to end the recording. The tracer answers each if all went well, and otherwise exits.
#pragma once

namespace stratrace::wire {

inline constexpr char kRegionOption[] = "--region";
inline constexpr char kRegionBegun = '!';  // As for --ready-fd.
inline constexpr char kRegionSaved = 's';

}  // namespace stratrace::wire
