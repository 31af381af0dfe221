"""Importing this gives the interpreter the USDT probes python:function__entry and python:function__return.

Their arguments are the file, the function's name and its first line. The provider stratrace_python has the same two,
for a Python that has its own by those names. A thread watches for tracers, and until one listens the interpreter runs
as it would without them.
"""

import atexit
import os

from . import _probes

_probes.start()
atexit.register(_probes.stop)
os.register_at_fork(after_in_child=_probes.start)
