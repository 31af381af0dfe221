"""USDT probes, named spans and recordings, from inside a Python program.

Importing this starts no thread and changes nothing in the interpreter. `stratrace.probes` adds call probes.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence

from . import _native
from ._native import Probe, span

__all__ = ["COMMAND", "Probe", "Provider", "record", "span"]
__version__ = _native.VERSION

COMMAND = os.fsdecode(_native.COMMAND)
"""The path of the tracer that came with this package."""

_LETTERS: dict[type, str] = {int: "i", str: "s", bytes: "s"}


class Provider(Mapping[str, Probe]):
    """A set of USDT probes, which tracers see from now until the process ends.

    >>> app = Provider("myapp", {"query-start": [str, int], "idle": []})
    >>> app["query-start"].fire("SELECT 1", 42)
    """

    def __init__(self, name: str, probes: Mapping[str, Sequence[type[int] | type[str] | type[bytes]]]) -> None:
        if not isinstance(name, str) or not all(isinstance(probe, str) for probe in probes):
            raise TypeError("the names of a provider and its probes must be str")
        self.name = name
        letters = {probe: _letters_for(probe, types) for probe, types in probes.items()}
        self._probes = dict(zip(letters, _native.load_provider(name, letters)))

    def __getitem__(self, probe: str) -> Probe:
        return self._probes[probe]

    def __iter__(self) -> Iterator[str]:
        return iter(self._probes)

    def __len__(self) -> int:
        return len(self._probes)


class record:
    """A context manager that records this process into a file, which `stratrace show` reads.

    The options are those of `stratrace record`. Entering raises RuntimeError if the tracer cannot start, and leaving
    does if the file could not be written.
    """

    def __init__(self, file: str | os.PathLike[str], *options: str) -> None:
        self._file = os.fsencode(file)
        self._options = [os.fsencode(option) for option in options]

    def __enter__(self) -> None:
        self._region = _native.Region(self._file, self._options)

    def __exit__(self, *exception: object) -> None:
        self._region.stop()


def _letters_for(probe: str, types: Sequence[type]) -> str:
    try:
        return "".join(_LETTERS[kind] for kind in types)
    except (KeyError, TypeError):
        raise TypeError(f"probe {probe} needs a list of int, str and bytes, not {types!r}") from None
