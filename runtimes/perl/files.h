// `require` and `do FILE`, as frames that cover finding, compiling and running the file.
#pragma once

#include "perl/perl_api.h"

namespace stratrace::perl {

OP* load_file(pTHX);

// Inside a callback from C, the op does not return before the file runs; it starts a run loop. Call this
// whenever one starts.
void catch_up_with_loading(pTHX);

}  // namespace stratrace::perl
