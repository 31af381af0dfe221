// --no-strings: keeping the program's data out of a recording.
#pragma once

#include <string>
#include <string_view>

#include "wire/record.h"

namespace stratrace::collect {

// What may be kept of a record's bytes: the names of code, and captures that can hold no text. The result may
// lie in `storage`.
std::string_view without_strings(wire::Kind kind, uint32_t id, std::string_view bytes, std::string& storage);

}  // namespace stratrace::collect
