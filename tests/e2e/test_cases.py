"""Traces each program in tests/cases, and holds the trace against the program's header.

The program must behave as it does untraced. Its header is comment lines that start with one of:

  : NAME          a call, indented two spaces a level. `*3` after it repeats it, and `(unwound)` or the like says
                  how it ends if not by returning. Only the functions named are compared.
  : ---           starts another lane. Lanes may be in any order.
  = path A > B    some B is called, however indirectly, by an A. Each is LAYER:NAME.
  = options ...   for `stratrace record`.
  = flags ...     for the compiler or the interpreter.
  = needs CODE    the case is skipped unless the interpreter can run CODE.
"""

import re
import shlex
from collections import defaultdict
from itertools import groupby

import pytest
from harness import PERL, PYTHON, ROOT, RUBY

INTERPRETERS = {".pl": (PERL, "-e"), ".py": (PYTHON, "-c"), ".rb": (RUBY, "-e")}
CALL = re.compile(r"( *)(.+?)(?: \*(\d+))?(?: \((returned|unwound|suspended|replaced|open)\))?")


def expected_lanes(source):
    lanes = [[]]
    for line in re.findall(r"(?m)^(?:#|//) : (.*)$", source):
        if line == "---":
            lanes.append([])
        else:
            indent, name, repeats, end = CALL.fullmatch(line).groups()
            lanes[-1] += [(len(indent) // 2, name, end or "returned")] * int(repeats or 1)
    return sorted(lanes)


def traced_lanes(trace, names):
    lanes, depths = defaultdict(list), {id(None): 0}
    for frame in trace.frames:
        named = frame.name in names and frame.entry["layer"] != "syscall"
        depth = depths[id(frame.parent)]
        depths[id(frame)] = depth + named
        if named and not frame.entry.get("inferred"):
            lanes[frame.entry["lane"]].append((depth, frame.name, frame.end["end"]))
    return sorted(lanes.values())


def header_for(lanes):
    return "\n---\n".join("\n".join(f"{'  ' * depth}{name} *{len(list(repeats))} ({end})"
                                    for (depth, name, end), repeats in groupby(lane)) for lane in lanes)


def check_case(workspace, case, more_options=()):
    source = case.read_text(encoding="utf-8")

    def settings(key):
        return re.findall(rf"(?m)^(?:#|//) = {key} (.*)$", source)

    flags = shlex.split(" ".join(settings("flags")))
    if case.suffix in INTERPRETERS:
        interpreter, evaluate = INTERPRETERS[case.suffix]
        for code in settings("needs"):
            if workspace.run(interpreter, evaluate, code).returncode != 0:
                pytest.skip(f"{interpreter} cannot run: {code}")
        command = [interpreter, *flags, workspace.write(case.name, source)]
    else:
        command = [workspace.compile(case.name, source, *flags)]
    trace = workspace.record_unchanged(*command, options=[*shlex.split(" ".join(settings("options"))), *more_options])

    expected = expected_lanes(source)
    traced = traced_lanes(trace, {name for lane in expected for _, name, _ in lane})
    assert traced == expected, f"the trace has:\n{header_for(traced)}\n{trace.run.stderr}"
    for path in settings("path"):
        *callers, callee = path.split(" > ")
        assert any(frame.is_under(*callers) for frame in trace.calls(callee)), path


CASES = sorted(path for path in (ROOT / "tests/cases").iterdir() if path.is_file())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(anyone, case):
    check_case(anyone, case)


@pytest.mark.parametrize("case", [case for case in CASES if case.suffix == ".pl"], ids=lambda case: case.name)
def test_the_script_tree_is_the_same_with_the_interpreters_own_functions_in_it(user, case):
    check_case(user, case, [f"--native={glob}" for glob in (
        "*perl*:Perl_pp_*", "*perl*:Perl_leave*", "*perl*:Perl_*unwind", "libc:write", "libc:open", "libc:execve")])
