"""The benchmarks run."""

import numpy as np
import pytest

from benchmarks import everyday, speed


def test_the_evidence_counts_only_clear_gains():
    pytest.importorskip("lightgbm")
    from benchmarks.evidence import verdict

    base, steady, noisy = np.zeros(3), np.array([0.1, 0.11, 0.12]), np.array([0.4, -0.1, 0.1])
    assert [verdict(gains, base) for gains in (steady, -steady, noisy)] == [1, -1, 0]


def test_speed_compares_with_the_peer(capsys):
    pytest.importorskip("imblearn")
    speed.main(["--only", "SMOTE|TomekLinks", "--rows", "600", "--runs", "1"])
    assert capsys.readouterr().out.count("| yes |") == 2


def test_the_sweep_draws_a_case_and_times_it(capsys):
    pytest.importorskip("imblearn")
    everyday.main(["sweep", "--seeds", "0", "1", "--runs", "1"])
    assert float(capsys.readouterr().out.split("|")[-2]) > 0


def test_growth_times_each_case_at_two_sizes(capsys):
    pytest.importorskip("polars")
    from benchmarks import growth

    growth.main(["--shrink", "20", "--only", "groups|^k|sparse"])
    assert capsys.readouterr().out.count("| SMOTE |") == 2


def test_the_cheaper_model_and_the_streaming_copy_are_measured(tmp_path, capsys):
    pytest.importorskip("lightgbm")
    from benchmarks import importance, streaming, workloads

    np.savetxt(
        tmp_path / "set.csv",
        np.c_[workloads.standard(1500, 4, 0.05)],
        "%g",
        ",",
        header="a,b,c,d,y",
    )
    importance.main([str(tmp_path / "set.csv")])
    assert float(capsys.readouterr().out.split("| Mean |")[1].split()[0]) > 0.2
    streaming.write_parts(tmp_path, 5000)
    for job in "fit", "thin":
        streaming.one_job(
            "polars", job, True, [str(tmp_path / "0000.parquet")], tmp_path / "sampler"
        )
    assert len(capsys.readouterr().out.split()) == 2
