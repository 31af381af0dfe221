"""Timing commands."""

import os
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


class Program:
    """One of the laps.* programs, running."""

    def __init__(self, command: Command) -> None:
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.lap()

    def ask(self, what: str) -> None:
        print(what, file=self.process.stdin, flush=True)

    def answer(self) -> float:
        assert self.process.stdout
        return float(self.process.stdout.readline())

    def lap(self) -> float:
        self.ask("lap")
        return self.answer()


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


def typical_laps(first: Program, second: Program) -> tuple[float, float]:
    """The two take turns on one processor, whose speed changes by far more than they differ. This is the turn with the
    median ratio."""
    def confine(processors: set[int]) -> None:
        for program in first, second:
            os.sched_setaffinity(program.process.pid, processors)

    confine({min(os.sched_getaffinity(0))})
    turns = sorted(((first.lap(), second.lap()) for _ in range(51)), key=lambda laps: laps[0] / laps[1])
    confine(os.sched_getaffinity(0))
    return turns[len(turns) // 2]


def added_nanoseconds(program: Command, tools: Sequence[tuple[Wrapper, int]], repeats: int) -> list[float]:
    """What each tool adds to one call, less its start-up. `program` takes the number of calls as its last argument."""
    commands: list[Command] = []
    for wrap, count in tools:
        full, empty = [*program, str(count)], [*program, "0"]
        commands += [wrap(full), wrap(empty), full, empty]
    times = iter(medians(commands, repeats))
    return [(next(times) - next(times) - next(times) + next(times)) * 1e9 / count for _, count in tools]
