"""Timing commands."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

Command = Sequence[str]
Wrapper = Callable[[Command], Command]

# The kernel makes a tracepoint wait for a grace period after its last program has left, which would charge one
# run for the one before.
SETTLING_SECONDS = 0.15


@dataclass
class Run:
    seconds: float
    peak_megabytes: float


def run(command: Command) -> Run:
    time.sleep(SETTLING_SECONDS)
    start = time.perf_counter()
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        assert process.stderr
        errors = process.stderr.read().decode(errors="replace")
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0 or "events lost" in errors or "layer not traced" in errors:
        raise RuntimeError(f"{' '.join(command)} exited with {process.returncode}:\n{errors}")
    return Run(seconds, usage.ru_maxrss / 1024)


def medians(commands: Sequence[Command], repeats: int) -> list[float]:
    """The commands take turns, so that a change in the machine's speed falls on all of them."""
    rounds = [[run(command).seconds for command in commands] for _ in range(repeats)]
    return [statistics.median(times) for times in zip(*rounds)]


def added_nanoseconds(program: Command, tools: Sequence[tuple[Wrapper, int]], repeats: int) -> list[float]:
    """What each tool adds to one call, less its start-up. `program` takes the number of calls as its last argument."""
    commands: list[Command] = []
    for wrap, count in tools:
        full, empty = [*program, str(count)], [*program, "0"]
        commands += [wrap(full), wrap(empty), full, empty]
    times = iter(medians(commands, repeats))
    return [(next(times) - next(times) - next(times) + next(times)) * 1e9 / count for _, count in tools]
