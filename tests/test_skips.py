"""No test passes in CI by not running."""

import subprocess
import sys
from pathlib import Path

import pytest

CASES = {
    "listed": "def test(): pytest.skip('no GPU: none here')",
    "expected_failure": "@pytest.mark.xfail\ndef test(): assert False",
    "called": "def test(): pytest.skip('unknown')",
    "marked": "@pytest.mark.skip(reason='unknown')\ndef test(): pass",
    "module": "pytest.importorskip('no_such_module')",
}


@pytest.mark.parametrize(
    ("options", "failing"), [([], set()), (["--allow-skips=cpu"], {"called", "marked", "module"})]
)
def test_only_listed_skips_pass(options, failing, tmp_path):
    for name, code in CASES.items():
        (tmp_path / f"test_{name}.py").write_text(f"import pytest\n{code}\n")
    command = [sys.executable, "-m", "pytest", "-p", "tests.skips", "-q", "--tb=no", *options]
    command += ["--continue-on-collection-errors", "--rootdir", tmp_path, tmp_path]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert {name for name in CASES if f"test_{name}.py" in done.stdout} == failing
    assert done.returncode == bool(failing)
