from types import TracebackType
from typing import final

VERSION: str
COMMAND: bytes


@final
class Probe:
    @property
    def name(self) -> str: ...
    @property
    def enabled(self) -> bool: ...
    def fire(self, *arguments: int | str | bytes) -> None: ...


@final
class span:
    def __init__(self, name: str) -> None: ...
    def __enter__(self) -> None: ...
    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None,
                 traceback: TracebackType | None, /) -> None: ...


class Region:
    def __init__(self, file: bytes, options: list[bytes], /) -> None: ...
    def stop(self) -> None: ...


def load_provider(name: str, probes: dict[str, str], /) -> list[Probe]: ...
