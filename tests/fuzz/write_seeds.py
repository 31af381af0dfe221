"""Writes the scripts of the D tests into a folder, as the fuzzer's first corpus."""

import sys
from pathlib import Path

from test_d_language import ERRORS, EXPRESSIONS, FORMATS, PROGRAMS, STRINGS
from test_d_providers import NATIVE_COPIES, SYSCALL_COPIES

scripts = [text if "BEGIN" in text else f"BEGIN {{ {text}; }}" for text, _ in PROGRAMS.values()]
scripts += [f"BEGIN {{ trace({text}); }}" for text, _ in EXPRESSIONS + STRINGS]
scripts += [f"BEGIN {{ printf({text}); }}" for text, _ in FORMATS]
scripts += [text for text, _ in [*ERRORS, *NATIVE_COPIES.values(), *SYSCALL_COPIES.values()]]
for number, script in enumerate(scripts):
    Path(sys.argv[1], f"seed-{number}").write_text(script, encoding="utf-8")
