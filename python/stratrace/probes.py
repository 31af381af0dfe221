"""Importing this gives the interpreter the USDT probes python:function__entry and python:function__return.

Their arguments are the file, the function's name and its first line. A thread watches for tracers, and until one
listens the interpreter runs as it would without them.
"""

import atexit
import os

from . import _probes

LIBRARY = _probes.__file__
"""The file that holds the probes, for tracers that are to be told."""

_probes.start()
atexit.register(_probes.stop)
os.register_at_fork(after_in_child=_probes.start)
