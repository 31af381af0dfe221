"""Runs other projects' test suites untraced and traced, and compares the results test by test."""

import argparse
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

MODES: dict[str, list[str] | None] = {"untraced": None, "default": [], "everything": ["--native", "*:*"]}
USERS: dict[str, list[str]] = {"root": [], "nobody": ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]}
# Some of the tests try to reach other hosts. This leaves them only loopback.
ISOLATED = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
TIME_LIMIT = 3600

Results = Counter[tuple[str, str]]  # How often each test had each outcome.


@dataclass
class Suite:
    source: str | None  # The Debian source package that holds the tests.
    command: list[str]

    def results(self, output: str) -> Iterator[tuple[str, str]]:
        raise NotImplementedError


class Unittest(Suite):
    def results(self, output: str) -> Iterator[tuple[str, str]]:
        # What a test prints may come before its outcome.
        yield from re.findall(r"(?ms)^(\w+ \([\w.]+\))(?:$| \.\.\.).*?\b(ok|FAIL|ERROR|skipped|expected failure)\b", output)


class Prove(Suite):
    def results(self, output: str) -> Iterator[tuple[str, str]]:
        file = ""
        for started, outcome, number in re.findall(r"(?m)^(?:(t/\S+\.t) \.+ *$|(ok|not ok) (\d+))", output):
            file = started or file
            if number:
                yield f"{file} {number}", outcome


class Minitest(Suite):
    def results(self, output: str) -> Iterator[tuple[str, str]]:
        yield from re.findall(r"(?m)^(\S.*#test_.*?) = [\d.]+ s = ([.FES])$", re.sub(r"#<Proc:.*?>", "Proc", output))


def minitest(source: str, files: str) -> Suite:
    load = f"Dir['{files}'].sort.each {{ |file| require './' + file }}"
    return Minitest(source, ["ruby", "-Ilib:test", "-e", load, "--", "--verbose", "--seed=1"])


SUITES: dict[str, Suite] = {
    **{f"cpython-{name}": Unittest(None, ["python3", "-m", "test", "-v", f"test_{name}"])
       for name in ("generators", "coroutines", "asyncio", "threading", "signal", "subprocess", "os", "exceptions", "gc",
                    "ctypes", "sys_setprofile", "sys_settrace", "cprofile", "faulthandler", "importlib")},
    "moo": Prove("libmoo-perl", ["prove", "-v", "-It/lib", "t"]),
    "template": Prove("libtemplate-perl", ["prove", "-v", "t"]),
    "mojolicious": Prove("libmojolicious-perl", ["prove", "-v", "-r", "t"]),
    "rack": minitest("ruby-rack", "test/spec_*.rb"),
    "liquid": minitest("ruby-liquid", "test/{unit,integration}/**/*_test.rb"),
    "i18n": minitest("ruby-i18n", "test/**/*_test.rb"),
}


def run(suite: Suite, store: Path, user: str, tracer: list[str]) -> tuple[Results, str]:
    """Each run has a copy of the tests to itself."""
    with tempfile.TemporaryDirectory() as scratch:
        if suite.source:
            shutil.copytree(next(store.glob(f"{suite.source}-*/")), scratch, symlinks=True, dirs_exist_ok=True)
        subprocess.run(["chown", "-R", user, scratch], check=True)
        environment = {"PATH": "/usr/bin:/bin:/usr/sbin", "HOME": scratch, "LC_ALL": "C.UTF-8", "PERL_HASH_SEED": "1"}
        with subprocess.Popen([*ISOLATED, *USERS[user], *tracer, *suite.command], cwd=scratch, env=environment,
                              stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                              errors="replace", start_new_session=True) as process:
            try:
                output = process.communicate(timeout=TIME_LIMIT)[0]
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                output = process.communicate()[0]
    results = Counter(suite.results(output))
    results["exit status", str(process.returncode)] += 1
    return results, output


def compare(name: str, store: Path, stratrace: str, user: str, modes: list[str]) -> int:
    """Returns how many tests differ."""
    def run_in(mode: str) -> Results:
        options = MODES[mode]
        tracer = [] if options is None else [stratrace, "record", "-o", "/dev/null", *options, "--"]
        results, output = run(SUITES[name], store, user, tracer)
        (store / f"{name}.{user}.{mode}.log").write_text(output)
        return results

    untraced = run_in("untraced")
    if untraced.total() < 10:
        sys.exit(f"{name} ran no tests; see {store}/{name}.{user}.untraced.log")
    differences = 0
    for mode in modes:
        traced = run_in(mode)
        differing = sorted({test for test, _ in (untraced - traced) + (traced - untraced)})
        differences += len(differing)
        print(f"{name}, as {user}, {mode}: {untraced.total() - 1} tests, {len(differing)} differ", *differing[:12],
              sep="\n    ", flush=True)
    return differences


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/transparency", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument("--stratrace", required=True, help="one that every user can run")
    parser.add_argument("--store", type=Path, required=True, help="where the sources are, and the logs go")
    parser.add_argument("--user", action="append", choices=USERS)
    parser.add_argument("--mode", action="append", choices=list(MODES)[1:])
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(unknown)}")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        runs = [pool.submit(compare, name, arguments.store, arguments.stratrace, user, arguments.mode or list(MODES)[1:])
                for name in arguments.suites or SUITES for user in arguments.user or USERS]
    sys.exit(1 if sum(run.result() for run in runs) else 0)


if __name__ == "__main__":
    main()
