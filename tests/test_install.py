"""What gpuimb asks of the environment that it is installed into."""

import subprocess
import sys
import tomllib
from pathlib import Path

from packaging.requirements import Requirement

from tests.optional import Optional

dask_array = Optional("dask.array")
ROOT = Path(__file__).parents[1]
COLAB = {
    "cudf-cu12": "26.6.0",
    "cuml-cu12": "26.6.0",
    "cupy-cuda12x": "14.0.1",
    "dask": "2026.1.1",
    "joblib": "1.5.3",
    "matplotlib": "3.10.0",
    "narwhals": "2.24.0",
    "numpy": "2.1.3",
    "psutil": "5.9.5",
    "scikit-learn": "1.6.1",
    "scipy": "1.16.3",
    "threadpoolctl": "3.6.0",
    "tqdm": "4.67.3",
}


def test_installing_into_colab_replaces_nothing():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [
        project["optional-dependencies"][e] for e in ("cuda12", "rapids-cu12", "dask", "plot")
    ]
    needs = [Requirement(line) for lines in [project["dependencies"], *extras] for line in lines]
    assert [str(need) for need in needs if COLAB[need.name] not in need.specifier] == []


def test_dask_input_needs_no_distributed():
    assert dask_array.ones
    code = (
        "import sys; sys.modules['distributed'] = None\n"
        "import dask.array as da, numpy as np\n"
        "from gpuimb.over_sampling import SMOTE\n"
        "X, y = da.random.random((60, 3), chunks=(20, 3)), np.arange(60) < 10\n"
        "assert SMOTE().fit_resample(X, y)[0].compute().shape == (100, 3)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)


def test_distributed_keeps_its_settings_if_a_task_is_first_to_import_it():
    code = (
        "import sys, dask\n"
        "from gpuimb.backend.dask.scheduling import _large_graphs\n"
        "assert 'distributed' not in sys.modules\n"
        "with _large_graphs(): import distributed\n"
        "dask.config.get('distributed.comm.timeouts.connect')"
    )
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)
