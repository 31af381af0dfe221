"""Prints the speed table: each cost beside its peer's, measured in the same run."""

import argparse
import itertools
import os
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import attach
import scaling
from measure import Command, Wrapper, added_nanoseconds, medians, run, run_with_memory
from usdt import comparisons, regions

HERE = Path(__file__).resolve().parent
MILLION = 1_000_000
UFTRACE = ["uftrace", "record", "--no-libcall", "-P", "leaf"]
STRACE = ["taskset", "-c", "0", "strace", "-o", "/dev/null"]
NO_CAPABILITIES = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
NATIVE = ["--native", "calls:leaf"]
D_SCRIPT = """
pid$target:a.out:leaf:entry { self->start = timestamp; }
pid$target:a.out:leaf:return /self->start/ { @[probefunc] = quantize(timestamp - self->start); self->start = 0; }"""
BPFTRACE_SCRIPT = """
uprobe:./calls:leaf { @start[tid] = nsecs; }
uretprobe:./calls:leaf /@start[tid]/ { @[probe] = hist(nsecs - @start[tid]); delete(@start[tid]); }"""


@dataclass
class Row:
    path: str
    ours: str
    peer: str
    result: float
    target: float | None
    unit: str = ""

    def __str__(self) -> str:
        def shown(value: float) -> str:
            return f"{value:.3g} {self.unit}" if self.unit else f"1/{1 / value:.1f}"

        if self.target is None:
            return f"| {self.path} | {self.ours} | {self.peer} | {shown(self.result)} | | |"
        verdict = "met" if self.result <= self.target else "MISSED"
        return f"| {self.path} | {self.ours} | {self.peer} | {shown(self.result)} | {shown(self.target)} | {verdict} |"


def short_time(nanoseconds: float) -> str:
    unit, size = ("ms", 1e6) if nanoseconds >= 1e6 else ("us", 1e3) if nanoseconds >= 1e3 else ("ns", 1)
    return f"{nanoseconds / size:.3g} {unit}"


def prefix(*words: str) -> Wrapper:
    return lambda command: [*words, *command]


def launching(*words: str) -> Wrapper:
    return lambda command: [*words, "-c", " ".join(command)]


def after_interpreter(*words: str) -> Wrapper:
    return lambda command: [command[0], *words, *command[1:]]


class Bench:
    def __init__(self, stratrace: str, repeats: int, pythons: list[str]) -> None:
        self.stratrace, self.repeats, self.pythons = stratrace, repeats, pythons

    def record(self, *options: str) -> Wrapper:
        return prefix(self.stratrace, "record", "-o", "trace", *options, "--")

    def per_call(self, path: str, program: Command, ours: tuple[Wrapper, int], peer_name: str,
                 peer: tuple[Wrapper, int], target: float | None) -> Row:
        our_cost, peer_cost = added_nanoseconds(program, [ours, peer], self.repeats)
        ratio = our_cost / peer_cost
        return Row(path, short_time(our_cost), f"{peer_name} {short_time(peer_cost)}", ratio, target,
                   "times" if ratio >= 1 else "")

    def perl(self) -> Iterator[Row]:
        os.environ["NYTPROF"] = "stmts=0:calls=0:slowops=0"
        yield self.per_call("Perl sub", ["/usr/bin/perl", f"{HERE}/calls.pl"], (self.record(), 20 * MILLION),
                            "NYTProf", (after_interpreter("-d:NYTProf"), 3 * MILLION), 1 / 10)

    def python(self) -> Iterator[Row]:
        for python in self.pythons:
            minor = int(subprocess.check_output([python, "-c", "import sys; print(sys.version_info[1])"]))
            yield self.per_call(f"Python function, 3.{minor}", [python, f"{HERE}/calls.py"], (self.record(), 20 * MILLION),
                                "cProfile", (after_interpreter("-m", "cProfile", "-o", "profile"), 8 * MILLION),
                                1 / 3 if minor < 12 else 1 / 2)

    def ruby(self) -> Iterator[Row]:
        ruby_prof = after_interpreter("-rruby-prof", "-e", "RubyProf::Profile.profile { load ARGV.shift }")
        yield self.per_call("Ruby method", ["/usr/bin/ruby", f"{HERE}/calls.rb"], (self.record(), 10 * MILLION),
                            "ruby-prof", (ruby_prof, 2 * MILLION), 1 / 8)

    def native(self) -> Iterator[Row]:
        yield self.per_call("native function", ["./calls", "native"], (self.record(*NATIVE), 30 * MILLION),
                            "uftrace", (prefix(*UFTRACE), 10 * MILLION), 2 / 5)

    def d(self) -> Iterator[Row]:
        path = "D aggregation on a `pid` probe pair"
        if os.geteuid() != 0:
            print(f"| {path} | needs root | | | | |")
            return
        ours = (launching(self.stratrace, "-qn", D_SCRIPT), 20 * MILLION)
        yield self.per_call(path, ["./calls", "native"], ours, "bpftrace",
                            (launching("bpftrace", "-qe", BPFTRACE_SCRIPT), MILLION), 1 / 10)

    def syscalls(self) -> Iterator[Row]:
        for source, count, target in (("kernel", 2 * MILLION, 1 / 25), ("inline", 5 * MILLION, 1 / 150)):
            if source == "kernel" and os.geteuid() != 0:
                print("| system call, `kernel` | needs root | | | | |")
                continue
            yield self.per_call(f"system call, `{source}`", ["./calls", "syscall"],
                                (self.record("--syscalls", source), count), "strace", (prefix(*STRACE), 60_000), target)

    def truss(self) -> Iterator[Row]:
        yield self.per_call("a line of `truss`", ["./calls", "syscall"],
                            (prefix(self.stratrace, "truss", "--output", "/dev/null"), MILLION), "strace",
                            (prefix(*STRACE), 60_000), None)

    def children(self) -> Iterator[Row]:
        loop = ["sh", "-c", 'for each in $(seq "$0"); do /bin/true; done']
        yield self.per_call("a fork and exec", loop, (self.record(), 500), "strace", (prefix(*STRACE, "-f"), 500), None)

    def programs(self) -> Iterator[Row]:
        section = "Some *emphasis*, ``code`` and a link, https://example.org/{0}.\n\n* first {0}\n* second\n\n"
        Path("page.rst").write_text("".join(f"Part {n}\n==========\n\n" + section.format(n) for n in range(1000)))
        Path("page.adoc").write_text("".join(f"== Part {n}\n\n" + section.format(n) for n in range(4000)))
        Path("page.pod").write_text(Path("/usr/share/perl/5.36/CPAN.pm").read_text(errors="replace") * 25)
        for interpreter, tool, arguments, target in (("perl", "pod2man", ["--errors=none", "page.pod"], 1.3),
                                                     ("python3", "rst2html", ["page.rst"], 1.5),
                                                     ("ruby", "asciidoctor", ["-o", "-", "page.adoc"], 1.5)):
            command = [f"/usr/bin/{interpreter}", f"/usr/bin/{tool}", *arguments]
            traced, plain = medians([self.record()(command), command], self.repeats)
            yield Row(f"{tool}, start-up included", f"{traced:.2f} s", f"untraced {plain:.2f} s", traced / plain, target,
                      "times")

    def startup(self) -> Iterator[Row]:
        nothing = ["./calls", "native", "0"]
        peer, plain = medians([[*UFTRACE, *nothing], nothing], 3 * self.repeats)
        programs = (("C", nothing), ("Perl", ["/usr/bin/perl", "-e", "0"]), ("Python", ["/usr/bin/python3", "-c", "0"]),
                    ("Ruby", ["/usr/bin/ruby", "-e", "0"]),
                    ("Ruby, no RubyGems", ["/usr/bin/ruby", "--disable-gems", "-e", "0"]))
        users = {"": prefix(), ", without BPF": prefix(*NO_CAPABILITIES)} if os.geteuid() == 0 else {"": prefix()}
        for (how, as_user), (name, command) in itertools.product(users.items(), programs):
            traced, untraced = medians([as_user(self.record()(command)), as_user(command)], 3 * self.repeats)
            added = (traced - untraced) * 1000
            yield Row(f"start-up and shutdown, {name}{how}", f"{added:.0f} ms more than {untraced * 1000:.0f} ms",
                      f"uftrace {(peer - plain) * 1000:.0f} ms", added, 50, "ms")

    def reading(self) -> Iterator[Row]:
        events = 10 * MILLION
        program = ["./calls", "native", str(events // 2)]
        run([*UFTRACE, *program])
        run(self.record(*NATIVE)(program))
        size = Path("trace").stat().st_size / events
        peer_size = sum(path.stat().st_size for path in Path("uftrace.data").glob("*.dat")) / events
        # Folded, this recording is a few lines, so `show` is made to print them all.
        for verb, peer_verb in (("show --no-fold", "replay"), ("report", "report")):
            ours, peer = medians([[self.stratrace, *verb.split(), "trace"], ["uftrace", peer_verb, "--no-pager"]],
                                 self.repeats)
            yield Row(f"`{verb}` of 10 million events", f"{ours:.2f} s", f"uftrace {peer_verb} {peer:.2f} s",
                      ours / peer, 1 / 2)
        yield Row("recording size", f"{size:.2f} bytes an event", f"uftrace {peer_size:.0f} bytes", size, 2, "bytes")
        peak = run_with_memory(self.record(*NATIVE)(["./calls", "native", str(100 * MILLION)])).peak_megabytes
        yield Row("tracer's memory, 200 million events", f"{peak:.0f} MB", "", peak, 200, "MB")
        peak = run_with_memory([self.stratrace, "report", "trace"]).peak_megabytes
        yield Row("`report`'s memory, 200 million events", f"{peak:.0f} MB", "", peak, 200, "MB")

    def attaching(self) -> Iterator[Row]:
        for name, command in attach.PROGRAMS.items():
            costs = attach.measure(self.stratrace, command, self.repeats)
            for what, seconds, target in (("longest pause", costs.pause, 20), ("first event", costs.first_event, 200)):
                yield Row(f"attach to {name}, {what}", f"{seconds * 1000:.1f} ms", "", seconds * 1000, target, "ms")
            if "threads" not in name:
                yield Row(f"calls in {name} after a detach", f"{costs.afterwards:.3f} times", "never attached",
                          costs.afterwards, None if name == "Ruby" else 1.02, "times")

    def scale(self) -> Iterator[Row]:
        for name, small, large in scaling.measure(self.stratrace):
            shown = [f"{run.seconds:.2f} s, {run.peak_megabytes:.0f} MB" for run in (large, small)]
            yield Row(f"{name}, tenfold input", shown[0], f"small: {shown[1]}", large.seconds / small.seconds, 11, "times")

    def usdt(self) -> Iterator[Row]:
        for path, ours, peer_name, peer, target in comparisons(self.record()([]), self.repeats):
            unit = "times" if target >= 1 else ""
            yield Row(path, f"{ours:.1f} ns", f"{peer_name} {peer:.1f} ns", ours / peer, target, unit)

    def regions(self) -> Iterator[Row]:
        for language, idle, recorded, recording in regions(self.record()([]), self.repeats):
            yield Row(f"a span in {language}, with its loop", f"{recorded:.0f} ns", f"untraced {idle:.0f} ns",
                      recorded - idle, None, "ns")
            yield Row(f"recording an empty region in {language}", short_time(recording), "", recording / 1e6, None, "ms")


GROUPS = ["perl", "python", "ruby", "native", "d", "syscalls", "truss", "children", "programs", "startup", "reading",
          "attaching", "scale", "usdt", "regions"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"rows to measure: {', '.join(GROUPS)}")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--python", action="append", default=["/usr/bin/python3"], help="a further Python, with its adapter")
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - set(GROUPS):
        parser.error(f"no such group: {', '.join(unknown)}")
    bench = Bench(str(HERE.parents[1] / "build/bin/stratrace"), arguments.repeats, arguments.python)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        subprocess.run(["gcc", "-O2", "-o", "calls", HERE / "calls.c"], check=True)
        print("| path | Stratrace | peer | result | target | |\n|---|---|---|---|---|---|")
        for group in arguments.groups or GROUPS:
            for row in getattr(bench, group)():
                print(row, flush=True)


if __name__ == "__main__":
    main()
