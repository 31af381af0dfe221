"""As laps.pl, with as many idle threads as the argument says, if there is one."""

import sys
import threading
import time


def leaf() -> None:
    pass


def longest_gap() -> float:
    longest, last = 0.0, time.perf_counter()
    end = last + 0.5
    while (now := time.perf_counter()) < end:
        longest, last = max(longest, now - last), now
    return longest


def lap() -> float:
    start = time.perf_counter()
    for _ in range(200_000):
        leaf()
    return time.perf_counter() - start


for _ in range(int(sys.argv[1]) if sys.argv[1:] else 0):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
for line in sys.stdin:
    print(longest_gap() if "gap" in line else lap(), flush=True)
