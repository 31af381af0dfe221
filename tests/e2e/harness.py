"""Running stratrace, and reading what it recorded."""

import json
import os
import pwd
import re
import select
import shutil
import subprocess
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
IS_ROOT = os.geteuid() == 0

PERL = os.environ.get("STRATRACE_TEST_PERL", "/usr/bin/perl")
PYTHON = os.environ.get("STRATRACE_TEST_PYTHON", "/usr/bin/python3")
RUBY = os.environ.get("STRATRACE_TEST_RUBY", "/usr/bin/ruby")

# A folder that holds another glibc, for the compiled programs to run on.
GLIBC = os.environ.get("STRATRACE_TEST_GLIBC")
LINK_FLAGS = [f"-Wl,--dynamic-linker={GLIBC}/ld-linux-x86-64.so.2,--disable-new-dtags,-rpath,{GLIBC}"] if GLIBC else []

SANITIZER_OPTIONS = {name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")}
TIME_LIMIT = 600 if SANITIZER_OPTIONS else 120


@dataclass
class Frame:
    entry: dict
    parent: "Frame | None"
    end: dict = field(default_factory=dict)

    @property
    def name(self):
        return self.entry["name"]

    @property
    def label(self):
        return f"{self.entry['layer']}:{self.name}"

    def stack(self):
        """The frames from the outermost to this one."""
        frames, frame = [], self
        while frame:
            frames.append(frame)
            frame = frame.parent
        return frames[::-1]

    def is_under(self, *labels):
        remaining = (frame.label for frame in self.stack()[:-1])
        return all(label in remaining for label in labels)


class Trace:
    """A recording's events. Reading one checks that its tree is balanced and in order of time."""

    def __init__(self, lines):
        self.frames, self.marks, self.lost = [], [], 0
        tops, last_time = defaultdict(lambda: None), 0
        for event in map(json.loads, lines):
            assert event["ts"] >= last_time, event
            last_time, lane = event["ts"], event["lane"]
            if event["event"] == "entry":
                tops[lane] = Frame(event, tops[lane])
                self.frames.append(tops[lane])
            elif event["event"] == "return":
                assert tops[lane] and tops[lane].name == event["name"], event
                tops[lane].end = event
                tops[lane] = tops[lane].parent
            elif event["event"] == "lost":
                self.lost += event["count"]
            else:
                self.marks.append({**event, "frame": tops[lane]})
        assert not any(tops.values()), "an entry has no end"

    def calls(self, label):
        return [frame for frame in self.frames if frame.label == label and not frame.entry.get("inferred")]

    def only(self, label):
        (frame,) = self.calls(label)
        return frame

    def in_layer(self, layer):
        return [f for f in self.frames if f.entry["layer"] == layer and not f.entry.get("inferred")]

    def marked(self, name):
        return [mark for mark in self.marks if mark["name"] == name]

    def longest_sleep_under(self, *labels):
        return max((mark for mark in self.marked("asleep") if mark["frame"] and mark["frame"].is_under(*labels)),
                   key=lambda mark: mark["duration"])

    def counts(self, layer):
        return Counter(frame.name for frame in self.in_layer(layer))


# For each language: a program that sleeps in a nested function, and the frames that it sleeps under.
SLEEPERS = {
    "perl": ([PERL, "-e", "sub inner { sleep 1 } sub outer { inner() } outer()"], ["perl:main::outer", "perl:main::inner"]),
    "python": ([PYTHON, "-c", "import time\ndef inner(): time.sleep(1)\ndef outer(): inner()\nouter()"],
               ["python:outer", "python:inner"]),
    "ruby": ([RUBY, "--disable-gems", "-e", "def inner = sleep(1)\ndef outer = inner\nouter"],
             ["ruby:Object#outer", "ruby:Object#inner"]),
}


class Workspace:
    """A scratch folder, and a user to run things in it as."""

    def __init__(self, stratrace, folder, unprivileged):
        self.stratrace, self.folder = str(stratrace), folder
        self.environment = {"PATH": "/usr/bin:/bin", "HOME": str(folder), "LC_ALL": "C.UTF-8",
                            "XDG_DATA_HOME": os.environ.get("STRATRACE_TEST_DATA", str(folder)),
                            **SANITIZER_OPTIONS}
        self.identity = {}
        if unprivileged and IS_ROOT:
            nobody = pwd.getpwnam("nobody")
            self.identity = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        self.started = []

    def write(self, name, text):
        (self.folder / name).write_text(text, encoding="utf-8")
        return name

    def put_toolchain_on_path(self):
        folders = dict.fromkeys(str(Path(shutil.which(tool)).parent) for tool in ("g++", "cmake"))
        self.environment["PATH"] = ":".join([*folders, self.environment["PATH"]])

    def compile(self, name, source, *flags):
        """Builds C, or C++ if `name` ends in .cc, into the file with no suffix."""
        output = f"./{Path(name).stem}"
        compiler = ["g++", "-std=gnu++23"] if name.endswith(".cc") else ["gcc", "-std=gnu23"]
        subprocess.run([*compiler, "-O2", "-o", output, self.write(name, source), *flags, *LINK_FLAGS], cwd=self.folder,
                       check=True)
        return output

    def start(self, *command, **options):
        defaults = {"cwd": self.folder, "env": self.environment, "encoding": "utf-8", "errors": "surrogateescape",
                    "stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self.started.append(subprocess.Popen(command, **{**defaults, **self.identity, **options}))
        return self.started[-1]

    def run(self, *command, stdin_text="", **options):
        process = self.start(*command, **options)
        stdout, stderr = process.communicate(stdin_text, timeout=TIME_LIMIT)
        return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)

    def tool(self, *arguments, **options):
        return self.run(self.stratrace, *arguments, **options)

    def read(self, recording="trace"):
        exported = self.tool("export", "--format", "jsonl", recording)
        assert exported.returncode == 0, exported.stderr
        return Trace(exported.stdout.splitlines())

    def record(self, *command, options=(), **run_options):
        """The run's result, and its trace."""
        return self.tool("record", "-o", "trace", *options, "--", *command, **run_options), self.read()

    def record_unchanged(self, *command, options=()):
        """The trace of a command, which must behave as it does untraced and lose nothing."""
        plain = self.run(*command)
        traced, trace = self.record(*command, options=options)
        assert (traced.returncode, traced.stdout) == (plain.returncode, plain.stdout), traced.stderr
        assert re.sub(r"(?m)^stratrace: .*\n", "", traced.stderr) == plain.stderr
        assert trace.lost == 0
        trace.run = traced
        return trace

    def close(self):
        for process in self.started:
            process.kill()
            process.wait()
            for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
                pipe.close()


def notes(result):
    return [line for line in result.stderr.splitlines() if line.startswith("stratrace: ")]


def read_line(pipe):
    """The next line, unbuffered so that nothing after it is taken from the pipe."""
    line = b""
    while not line.endswith(b"\n"):
        assert select.select([pipe], [], [], 60)[0], f"no line came; so far {line!r}"
        byte = os.read(pipe.fileno(), 1)
        if not byte:
            break
        line += byte
    return line.decode()


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
