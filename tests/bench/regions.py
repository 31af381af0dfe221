"""Prints the nanoseconds that one empty region takes, with its loop. Arguments: span or record, and a count."""

import sys
import time

import stratrace


def loop(kind: str, count: int) -> None:
    region = getattr(stratrace, kind)
    start = time.perf_counter()
    for _ in range(count):
        with region("region"):
            pass
    print((time.perf_counter() - start) * 1e9 / count)


print("ready", flush=True)
sys.stdin.readline()
loop(sys.argv[1], int(sys.argv[2]))
