#include "d/diagnostic.h"

#include "support/text.h"

namespace stratrace::d {

CompileError::CompileError(const Location& where, std::string_view tag, std::string_view reason)
    : Error(printable(fmt::format("{}: [{}] {}line {}: {}", where.lead, tag,
                                  where.file.empty() ? "" : fmt::format("\"{}\", ", where.file), where.line,
                                  reason))),
      tag_(tag) {}

void fail_with(const Location& where, std::string_view tag, fmt::string_view format,
               fmt::format_args arguments) {
  throw CompileError(where, tag, fmt::vformat(format, arguments));
}

}  // namespace stratrace::d
