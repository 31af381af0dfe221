"""The `stratrace` command: it becomes the tracer, and passes on nothing that Python has changed."""

import os
import signal
import sys

from . import COMMAND


def main() -> None:
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    # In the C locale, Python has added LC_CTYPE to os.environ.
    with open("/proc/self/environ", "rb") as original:
        entries = [entry.partition(b"=") for entry in original.read().split(b"\0")]
    os.execve(COMMAND, ["stratrace", *sys.argv[1:]], {name: value for name, equals, value in entries if name and equals})


if __name__ == "__main__":
    main()
