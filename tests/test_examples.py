"""The examples run wherever their dependencies exist."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def printed_by(name, capsys, *needs):
    for module in needs:
        pytest.importorskip(module)
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    return capsys.readouterr().out


def test_calibration_brings_the_mean_risk_back(capsys):
    output = printed_by("fraud_table", capsys, "pandas")
    truth, balanced, calibrated = map(float, re.findall(r"(?:rate|mean) +([\d.]+)", output))
    assert balanced > 3 * truth
    assert calibrated == pytest.approx(truth, rel=0.25)


def test_batches_train_a_network(capsys):
    assert float(printed_by("batches_to_pytorch", capsys, "torch").split()[-1]) < 0.45


def test_batches_fill_a_parquet_file(capsys):
    written, planned = re.findall(r"\d+", printed_by("batches_to_parquet", capsys, "pyarrow"))
    assert int(written) == int(planned) > 90_000


@pytest.mark.cuda
def test_rapids_pipeline(capsys):
    assert float(printed_by("rapids_pipeline", capsys, "cudf", "cuml").split()[-1]) > 0.9
