"""Installing each package into an empty prefix, as an ordinary user, and tracing a program with it.

Each compiles the whole tracer. With CCACHE_DIR set, as scripts/test sets it, they read what its build left there.
"""

import os
import shutil
import subprocess
import tarfile
import tempfile
import zipfile
from pathlib import Path

import pytest
from conftest import BUILD
from harness import PERL, PYTHON, ROOT, RUBY

INSTALL_TIME = 1800


@pytest.fixture(scope="module")
def dist():
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        subprocess.run([ROOT / "scripts/package", "-o", folder], check=True, capture_output=True)
        if cache := os.environ.get("CCACHE_DIR"):
            # The other user may not be able to reach it where it is.
            subprocess.run(["cp", "-a", cache, f"{folder}/ccache"], capture_output=True)
        yield Path(folder)


@pytest.fixture
def installer(user, dist):
    user.environment |= {"TMPDIR": str(user.folder), "PIP_NO_INDEX": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    del user.environment["LC_ALL"]
    user.put_toolchain_on_path()
    if (dist / "ccache").exists():
        user.environment |= {name: os.environ[name] for name in ("CCACHE_SLOPPINESS", "LANG") if name in os.environ}
        user.environment |= {"CMAKE_CXX_COMPILER_LAUNCHER": "ccache", "CCACHE_DIR": str(dist / "ccache"),
                             "CCACHE_BASEDIR": str(user.folder), "CCACHE_NOHASHDIR": "1", "CCACHE_READONLY": "1",
                             "CCACHE_NOSTATS": "1", "CCACHE_TEMPDIR": str(user.folder),
                             "CMAKE_GENERATOR": "Ninja" if (BUILD / "build.ninja").exists() else "Unix Makefiles"}
    return user


def succeed(user, *command, **options):
    process = user.start(*command, stderr=subprocess.STDOUT, **options)
    output = process.communicate("", timeout=INSTALL_TIME)[0]
    assert process.returncode == 0, output
    return output


def check_installation(user, stratrace, language, program):
    """`program` calls a function `work`, which fires app:hit."""
    user.stratrace = str(stratrace)
    user.environment.pop("LANG", None)  # In the C locale, Python changes its own environment.
    trace = user.record_unchanged(*program)
    (hit,) = trace.marked("app:hit")
    assert hit["args"] == ["text", 7] and hit["frame"].entry["layer"] == language and hit["frame"].name.endswith("work")
    assert trace.calls("syscall:write")
    link = next(user.folder.glob("**/lib/stratrace/bin/dtruss"))
    assert "write(1" in user.run(link, "echo").stderr
    user.record_unchanged("sh", "-c", "env; grep SigIgn /proc/self/status")


@pytest.mark.parametrize("source", ["checkout", "git", "wheel"])
def test_pip_installs(installer, dist, source):
    user = installer
    (sdist,) = dist.glob("stratrace-*.tar.gz")
    # The sdist is the repository, less what this package does not need.
    succeed(user, "sh", "-ec", f"""mkdir clone; tar -xf {sdist} -C clone --strip-components 1; cd clone; rm PKG-INFO
                                   git init -q; git add .
                                   git -c user.name=test -c user.email=test@localhost commit -qm all""")
    succeed(user, PYTHON, "-m", "venv", "--without-pip", "venv")
    pip = ["/usr/bin/python3", "-m", "pip", "--python", "venv/bin/python"]
    wanted = {"checkout": "./clone", "git": f"git+file://{user.folder}/clone"}.get(source)
    if source == "wheel":
        succeed(user, *pip, "wheel", sdist)
        (wanted,) = user.folder.glob("stratrace-*.whl")
        assert {"stratrace/_native.pyi", "stratrace/py.typed"} <= set(zipfile.ZipFile(wanted).namelist())
    succeed(user, *pip, "install", wanted)
    shutil.rmtree(user.folder / "clone")
    check_installation(user, "venv/bin/stratrace", "python", ["venv/bin/python", "-c", """import stratrace
def work(): stratrace.Provider("app", {"hit": [str, int]})["hit"].fire("text", 7)
work(); print(stratrace.__version__)"""])


def test_cpanm_installs_the_tarball_and_passes_its_tests(installer, dist):
    user = installer
    (tarball,) = dist.glob("Devel-Stratrace-*.tar.gz")
    assert {"Stratrace.xs", "provider.t", "META.json"} <= {Path(name).name for name in tarfile.open(tarball).getnames()}
    assert "Result: PASS" in succeed(user, PERL, "-S", "cpanm", "--verbose", "--local-lib", "prefix", tarball)
    shutil.rmtree(user.folder / ".cpanm")
    user.environment["PERL5LIB"] = f"{user.folder}/prefix/lib/perl5"
    check_installation(user, "prefix/bin/stratrace", "perl", [PERL, "-MDevel::Stratrace", "-e", """
        sub work { Devel::Stratrace::Provider->new(app => hit => [qw(string integer)])->probe('hit')->fire('text', 7) }
        work(); print $Devel::Stratrace::VERSION"""])


def test_gem_installs(installer, dist):
    user = installer
    user.environment["GEM_HOME"] = f"{user.folder}/gems"
    succeed(user, RUBY, "-S", "gem", "install", "--local", "--no-document", *dist.glob("stratrace-*.gem"))
    check_installation(user, "gems/bin/stratrace", "ruby", [RUBY, "-rstratrace", "-e", """
        def work = Stratrace::Provider.new('app', hit: [String, Integer])[:hit].fire('text', 7)
        work; puts Stratrace::VERSION"""])


def test_a_missing_dependency_is_named_with_its_debian_package(installer, dist):
    user = installer
    succeed(user, "tar", "-xf", *dist.glob("stratrace-*.tar.gz"), "--strip-components", "1")
    build = ["/bin/sh", "runtimes/build-package", "python", PYTHON, "python", "out"]
    assert "GCC 16, CMake 4.4 and make. Not on the PATH: cmake make g++" in user.run(*build, env={"PATH": "/nowhere"}).stderr
    # CMake is told to look for headers and libraries in an empty folder only.
    user.write("empty.cmake", "set(CMAKE_FIND_ROOT_PATH /nowhere)\nset(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)\n"
                              "set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)\n")
    failed = user.run(*build, env=user.environment | {"CMAKE_TOOLCHAIN_FILE": f"{user.folder}/empty.cmake"})
    assert failed.returncode != 0 and "libelf-dev" in failed.stderr and "libzydis-dev" in failed.stderr


def test_a_tracer_refuses_an_agent_of_another_version(user, stratrace):
    copy = Path(shutil.copytree(stratrace.parents[1], user.folder / "copy", symlinks=True))
    version = user.tool("--version").stdout.split()[1]
    agent = copy / "lib/stratrace/agent.so"
    agent.write_bytes(agent.read_bytes().replace(f"{version}\0".encode(), f"9{version[1:]}\0".encode()))
    refused = user.run(copy / "bin/stratrace", "run", "touch", "ran")
    assert refused.returncode == 1 and f"is version 9{version[1:]}; install Stratrace again" in refused.stderr
    assert not (user.folder / "ran").exists()
