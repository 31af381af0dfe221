"""Running programs that use the pip, cpan and gem packages' libraries, and listening to them with bpftrace."""

import contextlib
import shutil
import signal
import subprocess

from harness import PERL, PYTHON, ROOT, RUBY, read_line

LANGUAGES = ["perl", "python", "ruby"]


def lay_out(build, stratrace, folder):
    """Copies the libraries from the build, as their packages would install them."""
    shutil.copytree(build / "packages", folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("bin", "__pycache__"))
    homes = {"perl": "auto/Devel/Stratrace", "python": "stratrace", "ruby": "stratrace"}
    for built in folder.iterdir():
        (built / homes[built.name] / "bin").symlink_to(stratrace.parent)
        if built.name != "python":
            shutil.copytree(ROOT / built.name / "lib", built, dirs_exist_ok=True)


def command(libraries, language, program, *arguments):
    return {"perl": [PERL, f"-I{libraries}/perl", "-MDevel::Stratrace=record,span", "-e", "$| = 1;\n" + program],
            "python": ["env", f"PYTHONPATH={libraries}/python", PYTHON, "-uc", "import os, sys, stratrace\n" + program],
            "ruby": [RUBY, "--disable-gems", f"-I{libraries}/ruby", "-rstratrace", "-e", "$stdout.sync = true\n" + program],
            }[language] + list(arguments)


def tell(process):
    """Lets a program that is waiting for a line go on, and returns its next line."""
    process.stdin.write("\n")
    process.stdin.flush()
    return read_line(process.stdout).strip()


class Bpftrace:
    """bpftrace, attached to one process by the time that this is made."""

    def __init__(self, root, pid, script):
        self.process = root.start("bpftrace", "-q", "-B", "none", "-p", str(pid), "-e",
                                  script + ' interval:ms:20 /!@on/ { @on = 1; printf("attached\\n"); }')
        assert read_line(self.process.stdout) == "attached\n", self.process.stderr.read()

    def lines(self, count):
        return [read_line(self.process.stdout).strip() for _ in range(count)]

    def finish(self):
        """The maps that it prints as it ends."""
        # It overlooks a signal that comes while it is busy.
        for _ in range(12):
            self.process.send_signal(signal.SIGINT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                return [line for line in self.process.communicate(timeout=5)[0].splitlines() if line not in ("", "@on: 1")]
        raise AssertionError("bpftrace did not end")
