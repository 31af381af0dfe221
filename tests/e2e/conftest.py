import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import IS_ROOT, ROOT, Workspace
from libraries import lay_out

BUILD = Path(os.environ.get("STRATRACE_BUILD", ROOT / "build"))

# A shell ignores these in a background job, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)


@pytest.fixture(scope="session")
def stratrace():
    """An installed copy that every user can reach, moved after its installation."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        subprocess.run(["cmake", "--install", BUILD, "--prefix", f"{folder}/installed"], check=True, capture_output=True)
        yield Path(shutil.move(f"{folder}/installed", f"{folder}/moved")) / "bin/stratrace"


def workspace(stratrace, unprivileged):
    if not unprivileged and not IS_ROOT:
        pytest.skip("BPF needs root")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        made = Workspace(stratrace, Path(folder), unprivileged)
        yield made
        made.close()


@pytest.fixture
def root(stratrace):
    """System calls come from the kernel."""
    yield from workspace(stratrace, unprivileged=False)


@pytest.fixture
def user(stratrace):
    """System calls come from inside the process."""
    yield from workspace(stratrace, unprivileged=True)


@pytest.fixture(params=["root", "user"])
def anyone(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def libraries(stratrace):
    """The packages' libraries, where every user can reach them."""
    folder = stratrace.parents[2] / "libraries"
    lay_out(BUILD, stratrace, folder)
    return folder
