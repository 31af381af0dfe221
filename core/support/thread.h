#pragma once

#include <functional>
#include <thread>

namespace stratrace {

// Starts a thread on another processor than the caller's. Left to the scheduler, it might share that one for
// milliseconds while others are idle.
std::jthread start_beside(std::move_only_function<void()> work);

}  // namespace stratrace
