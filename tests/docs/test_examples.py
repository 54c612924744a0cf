"""The examples run wherever their dependencies exist."""

import re
import runpy
from pathlib import Path

import pytest

from tests.docs.blocks import GUIDES, code_in, run

ROOT = Path(__file__).parents[2]


def printed_by(name, capsys, *needs):
    for module in needs:
        pytest.importorskip(module)
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    return capsys.readouterr().out


def test_the_fraud_job_saves_money_and_exports(capsys):
    output = printed_by("fraud_table", capsys, "pandas")
    assert float(re.search(r"saves ([\d.]+)", output)[1]) > 0.3
    assert output.endswith("alike: True\n")


def test_batches_train_a_network(capsys):
    assert float(printed_by("batches_to_pytorch", capsys, "torch").split()[-1]) < 0.45


def test_batches_fill_a_parquet_file(capsys):
    written, planned = re.findall(r"\d+", printed_by("batches_to_parquet", capsys, "pyarrow"))
    assert int(written) == int(planned) > 90_000


def test_rapids_pipeline(cuml, capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", ["rapids_pipeline.py", "2000"])
    assert float(printed_by("rapids_pipeline", capsys, "cudf").split()[-1]) > 0.8


def test_the_rapids_guide(cuml, capsys):
    assert run(code_in(GUIDES / "rapids.md", "py"), capsys)["result"].failures == {}
