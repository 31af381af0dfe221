// Where Stratrace's own files are. They are found relative to the executable, so the tree can be moved.
#pragma once

#include <filesystem>
#include <vector>

namespace stratrace::session {

std::filesystem::path agent_path();
// The user's own adapters, then those installed with Stratrace.
std::vector<std::filesystem::path> adapter_folders();
// The script that builds an adapter for an interpreter.
std::filesystem::path add_adapter_path();

}  // namespace stratrace::session
