"""The PEP 517 backend: a wheel is the Python files, and beside them an installation built for this interpreter."""

from __future__ import annotations

import base64
import hashlib
import io
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VERSION = re.findall(r"project\(stratrace VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[0]
NAME = f"stratrace-{VERSION}"


def metadata() -> str:
    return f"""\
Metadata-Version: 2.1
Name: stratrace
Version: {VERSION}
Summary: Trace a Python program through libc into the kernel, and declare USDT probes
License: MIT
Classifier: Operating System :: POSIX :: Linux
Classifier: Topic :: Software Development :: Debuggers
Requires-Python: >=3.9
Description-Content-Type: text/markdown

{(ROOT / "README.md").read_text(encoding="utf-8")}"""


def wheel_tag() -> str:
    version = f"cp{sys.version_info.major}{sys.version_info.minor}"
    return f"{version}-{version}{sys.abiflags}-{sysconfig.get_platform().replace('-', '_')}"


def files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: object = None) -> str:
    folder = Path(metadata_directory, f"{NAME}.dist-info")
    folder.mkdir()
    (folder / "METADATA").write_text(metadata(), encoding="utf-8")
    (folder / "WHEEL").write_text(f"Wheel-Version: 1.0\nGenerator: stratrace\nRoot-Is-Purelib: false\nTag: {wheel_tag()}\n")
    (folder / "entry_points.txt").write_text("[console_scripts]\nstratrace = stratrace.__main__:main\n")
    shutil.copy(ROOT / "LICENSE", folder)
    return folder.name


def record_line(name: Path, contents: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(contents).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(contents)}\n"


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: str | None = None) -> str:
    name = f"{NAME}-{wheel_tag()}.whl"
    with tempfile.TemporaryDirectory() as folder:
        tree = Path(folder)
        shutil.copytree(ROOT / "python/stratrace", tree / "stratrace")
        build = ["sh", str(ROOT / "runtimes/build-package"), "python", sys.executable, str(ROOT / "python")]
        if subprocess.run([*build, str(tree / "stratrace")]).returncode != 0:
            sys.exit("stratrace could not be built; the cause is above")
        record = f"{prepare_metadata_for_build_wheel(folder)}/RECORD"
        lines = [record_line(path.relative_to(tree), path.read_bytes()) for path in files_in(tree)]
        (tree / record).write_text("".join(lines) + f"{record},,\n")
        with zipfile.ZipFile(Path(wheel_directory, name), "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as wheel:
            for path in files_in(tree):
                wheel.write(path, path.relative_to(tree))
    return name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        member.uid = member.gid = 0
        member.uname = member.gname = ""
        return None if "__pycache__" in member.name else member

    with tarfile.open(Path(sdist_directory, f"{NAME}.tar.gz"), "w:gz", format=tarfile.PAX_FORMAT) as archive:
        for path in ["pyproject.toml", "python", *(ROOT / "cmake/sources.txt").read_text().split()]:
            archive.add(ROOT / path, f"{NAME}/{path}", filter=anonymous)
        contents = metadata().encode()
        member = tarfile.TarInfo(f"{NAME}/PKG-INFO")
        member.size = len(contents)
        archive.addfile(member, io.BytesIO(contents))
    return f"{NAME}.tar.gz"
