"""Prints the nanoseconds that one call of `fire` takes, with its loop. Arguments: probe or empty, and a count."""

import sys
import time
from typing import Any

import stratrace


class Empty:
    def fire(self, text: str, number: int) -> None:
        pass


def loop(target: Any, count: int) -> None:
    start = time.perf_counter()
    for number in range(count):
        target.fire("SELECT 1", number)
    print((time.perf_counter() - start) * 1e9 / count)


PROBE = stratrace.Provider("bench", {"hit": [str, int]})["hit"]
print("ready", flush=True)
sys.stdin.readline()
loop(PROBE if sys.argv[1] == "probe" else Empty(), int(sys.argv[2]))
