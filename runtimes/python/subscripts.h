// In early releases of Python 3.11, a subscript that is specialised for a Python __getitem__ bypasses the
// frame evaluation hook (CPython gh-104405).
#pragma once

#include "python/python_api.h"

namespace stratrace::python {

// Has every subscript call its __getitem__ through the hook from now on. It needs the GIL, and runs Python
// code of its own, with `untraced`.
void keep_subscripts_in_sight(_PyFrameEvalFunction untraced);

}  // namespace stratrace::python
