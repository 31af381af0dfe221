"""Each way in, on a real program's trace and on one ten times as long: time should grow tenfold, and memory not at all."""

from collections.abc import Iterator
from pathlib import Path

from measure import Command, Run, run_with_memory

SMALL = 4  # Copies of a long page.
COUNT_CALLS = "perl$target:::sub-entry { @[copyinstr(arg0)] = count(); }"
TIME_CALLS = ("perl$target:::sub-entry { self->start[self->depth++] = timestamp; } perl$target:::sub-return /self->depth/"
              "{ @[copyinstr(arg0)] = quantize(timestamp - self->start[--self->depth]); }")


def uses(stratrace: str, page: str) -> Iterator[tuple[str, Command]]:
    program = ["/usr/bin/perl", "/usr/bin/pod2man", "--errors=none", page]
    trace = f"{page}.trace"
    for name, arguments in {
        "record": ["record", "-o", trace, *program],
        "record --last 1M": ["record", "--last", "1M", "-o", "newest", *program],
        "run": ["run", "-o", "/dev/null", *program],
        "truss -s": ["truss", "-s", "--output", "/dev/null", *program],
        "D, counting calls": ["-n", COUNT_CALLS, "-c", " ".join(program)],
        "D, timing calls, -r": ["-n", TIME_CALLS, "-r", trace],
        "show": ["show", trace],
        "show --slower-than 1ms": ["show", "--slower-than", "1ms", trace],
        "report": ["report", trace],
        "report --function": ["report", "--function", "*::output", trace],
        **{f"export, {kind}": ["export", "--format", kind, trace]
           for kind in ("jsonl", "html", "perfetto", "pprof", "folded")},
    }.items():
        yield name, [stratrace, *arguments]


def measure(stratrace: str) -> Iterator[tuple[str, Run, Run]]:
    text = Path("/usr/share/perl/5.36/CPAN.pm").read_text(errors="replace")
    for name, copies in ("small.pod", SMALL), ("large.pod", 10 * SMALL):
        Path(name).write_text(text * copies)
    for (name, small), (_, large) in zip(uses(stratrace, "small.pod"), uses(stratrace, "large.pod")):
        yield name, run_with_memory(small), run_with_memory(large)
