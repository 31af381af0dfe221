"""What the packages' probes and regions cost. The libraries are those that the tests' build leaves in build/packages."""

import os
import re
import statistics
import subprocess
from collections.abc import Iterator
from pathlib import Path

from measure import Command, Program, typical_laps

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILT = ROOT / "build/packages"
# The interpreter, its programs' suffix, and what gives it call probes.
LANGUAGES: dict[str, tuple[Command, str, Command]] = {
    "Perl": (["/usr/bin/perl", f"-I{ROOT}/perl/lib", f"-I{BUILT}/perl"], "pl", ["-MDevel::Stratrace=probes"]),
    "Python": (["env", f"PYTHONPATH={BUILT}/python", "/usr/bin/python3"], "py",
               ["-c", "import runpy, sys, stratrace.probes; del sys.argv[0]; runpy.run_path(sys.argv[0])"]),
    "Ruby": (["/usr/bin/ruby", f"-I{ROOT}/ruby/lib", f"-I{BUILT}/ruby"], "rb", ["-rstratrace/probes"]),
}
# The least that bpftrace can do with both arguments, as Stratrace records both.
SCRIPT = r'usdt:*:bench:hit { @[str(arg0)] = sum(arg1); } interval:ms:20 { printf("on\n"); }'
CALLS_IN_A_LAP = 200_000

# What is measured, our figure, the peer and its figure, and the target for their ratio.
Comparison = tuple[str, float, str, float, float]


def nanoseconds(command: Command, under_bpftrace: bool) -> float:
    def start(words: Command, first_line: str) -> subprocess.Popen[str]:
        process = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL,
                                   text=True)
        assert process.stdout and process.stdout.readline() == first_line, f"{words[0]} did not start"
        return process

    program = start(command, "ready\n")
    bpftrace = ["bpftrace", "-q", "-B", "none", "-p", str(program.pid), "-e", SCRIPT]
    tracer = start(bpftrace, "on\n") if under_bpftrace else None
    result = program.communicate("\n")[0]
    if tracer:
        tracer.communicate()  # It ends with the program.
    return float(result)


def call_nanoseconds(first: Command, second: Command) -> list[float]:
    programs = Program(first), Program(second)
    laps = typical_laps(*programs)
    for program in programs:
        program.process.communicate()
    return [seconds * 1e9 / CALLS_IN_A_LAP for seconds in laps]


def comparisons(record: Command, repeats: int) -> Iterator[Comparison]:
    for language, (interpreter, suffix, with_probes) in LANGUAGES.items():
        fires = [*interpreter, f"{HERE}/fires.{suffix}"]
        runs = [([*fires, "probe", "5000000"], False), ([*fires, "empty", "5000000"], False),
                ([*record, *fires, "probe", "5000000"], False)]
        if os.geteuid() == 0:
            runs.append(([*fires, "probe", "500000"], True))
        rounds = [[nanoseconds(*one) for one in runs] for _ in range(repeats)]
        disabled, empty, ours, *bpftrace = (float(statistics.median(times)) for times in zip(*rounds))
        yield f"disabled `fire`, {language}, with its loop", disabled, "empty method", empty, 1
        for peer in bpftrace:
            yield f"enabled `fire`, {language}", ours - disabled, "bpftrace", peer - disabled, 1 / 5

        without = [re.sub(r"\Wprobes", "", option) for option in with_probes]  # The library alone.
        twins = [[*interpreter, *options, f"{HERE}/laps.{suffix}"] for options in (with_probes, without)]
        # Each process has a layout of its own, which changes its speed.
        pairs = sorted((call_nanoseconds(*twins) for _ in range(3 * repeats)), key=lambda pair: pair[0] / pair[1])
        idle, plain = pairs[len(pairs) // 2]
        yield f"{language} call, call probes idle", idle, "without them", plain, 1.02


def regions(record: Command, repeats: int) -> Iterator[tuple[str, float, float, float]]:
    """For each language, the nanoseconds of a span that no one listens to, of one that is recorded, and of a recording."""
    for language, (interpreter, suffix, _) in LANGUAGES.items():
        program = [*interpreter, f"{HERE}/regions.{suffix}"]
        runs = [[*program, "span", "2000000"], [*record, *program, "span", "2000000"], [*program, "record", "1"]]
        rounds = [[nanoseconds(command, under_bpftrace=False) for command in runs] for _ in range(repeats)]
        idle, recorded, recording = (float(statistics.median(times)) for times in zip(*rounds))
        yield language, idle, recorded, recording
