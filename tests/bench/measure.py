"""Timing commands."""

import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str]
Wrapper = Callable[[Command], Command]

# The kernel makes a tracepoint wait for a grace period after its last program has left, which would charge one
# run for the one before.
SETTLING_SECONDS = 0.15


@dataclass
class Run:
    seconds: float
    peak_megabytes: float


def run(command: Command) -> float:
    """How many seconds it takes."""
    time.sleep(SETTLING_SECONDS)
    start = time.perf_counter()
    result = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE,
                            errors="replace")
    seconds = time.perf_counter() - start
    if result.returncode != 0 or "events lost" in result.stderr or "layer not traced" in result.stderr:
        raise RuntimeError(f"{' '.join(command)} exited with {result.returncode}:\n{result.stderr}")
    return seconds


def run_with_memory(command: Command) -> Run:
    """Through time(1), since a child of this process would start out with this process's peak."""
    seconds = run(["/usr/bin/time", "--format=%M", "--output=peak", *command])
    return Run(seconds, int(Path("peak").read_text()) / 1024)


def medians(commands: Sequence[Command], repeats: int) -> list[float]:
    """The commands take turns, so that a change in the machine's speed falls on all of them."""
    rounds = [[run(command) for command in commands] for _ in range(repeats)]
    return [statistics.median(times) for times in zip(*rounds)]


def added_nanoseconds(program: Command, tools: Sequence[tuple[Wrapper, int]], repeats: int) -> list[float]:
    """What each tool adds to one call, less its start-up. `program` takes the number of calls as its last argument."""
    commands: list[Command] = []
    for wrap, count in tools:
        full, empty = [*program, str(count)], [*program, "0"]
        commands += [wrap(full), wrap(empty), full, empty]
    times = iter(medians(commands, repeats))
    return [(next(times) - next(times) - next(times) + next(times)) * 1e9 / count for _, count in tools]
