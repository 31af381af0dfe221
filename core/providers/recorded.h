// Whether a recording has what a script needs.
#pragma once

#include "session/options.h"

namespace stratrace::providers {

// The settings, for a recording's plan, that say what is captured beyond the layers and the globs.
std::vector<std::string> describe_captures(const session::Options& options);

// `needed` is what a session would be asked for, and `settings` are the recording's. Nothing if all is there.
std::optional<std::string> first_missing(const session::Options& needed,
                                         const std::vector<std::string>& settings);

}  // namespace stratrace::providers
