"""The worked examples of docs/examples.md: one command finds each planted cause."""

import re
import shutil

import pytest
from harness import ROOT

ANSWERS = {
    "perl": r"Slowest calls.*\n.*\n.* Shop::handle\n.* Shop::render\n.* Locale::find\n(.*\n)* +3 .* select\n",
    "python": r"Slowest calls.*\n.*\n.* Handle._run\n.* session\n.* upload\n.* make_thumbnail\n(.*\n)*.* syscall +wait4\n",
    "ruby": r"Failed system calls.*\n.*\n +\d\d+,\d\d\d .* ENOENT +App.boot\n",
}


@pytest.mark.parametrize("language", ANSWERS)
def test_the_planted_cause_is_found(user, language):
    shutil.copytree(ROOT / "examples", user.folder / "examples")
    user.environment["STRATRACE"] = user.stratrace
    result = user.run("examples/investigate", language)
    assert result.returncode == 0, result.stderr
    assert re.search(ANSWERS[language], result.stdout), result.stdout
