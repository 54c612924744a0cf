"""The cuDF calls that gpuimb makes. With no driver, only a frame with no columns can be built."""

import inspect

import cudf
import dask_cudf
import pandas as pd
import pytest

from gpuimb.containers import is_dask, is_proxy

CALLS = [
    (cudf.Series, ["values"], {"nan_as_null": False}),
    (cudf.Series.astype, ["self", "dtype"], {}),
    (cudf.Series.factorize, ["self"], {}),
    (cudf.Series.fillna, ["self", 0], {}),
    (cudf.Series.isna, ["self"], {}),
    (cudf.Series.any, ["self"], {}),
    (cudf.Series.reset_index, ["self"], {"drop": True}),
    (cudf.DataFrame, [{}], {}),
    (cudf.DataFrame.items, ["self"], {}),
    (cudf.RangeIndex, [0, 1], {}),
    (cudf.concat, [[]], {"ignore_index": True}),
    *((kind.take, ["self", "rows"], {}) for kind in (cudf.Series, cudf.DataFrame, cudf.Index)),
    *((kind.to_pandas, ["self"], {}) for kind in (cudf.Series, cudf.DataFrame, cudf.Index)),
    *((kind.to_cupy, ["self"], {}) for kind in (cudf.Series, cudf.DataFrame)),
]


@pytest.mark.parametrize(("function", "arguments", "keywords"), CALLS)
def test_a_call_fits_its_signature(function, arguments, keywords):
    signature = inspect.signature(function)
    signature.bind(*arguments, **keywords)
    assert keywords.keys() <= signature.parameters.keys()


def test_labels_can_be_assigned():
    for attribute in (cudf.Series.index, cudf.DataFrame.index, cudf.DataFrame.columns):
        assert attribute.fset is not None


@pytest.mark.parametrize(
    ("dtype", "prefix"),
    [
        (cudf.Decimal64Dtype(9, 2), "decimal"),
        (cudf.CategoricalDtype(), "category"),
        (cudf.dtype(pd.Series(["a"]).dtype), ("str", "object")),
    ],
    ids=["decimal", "category", "text"],
)
def test_dtypes_are_known_by_their_names(dtype, prefix):
    assert str(dtype).startswith(prefix)


def test_each_kind_of_frame_is_told_apart():
    frame = cudf.DataFrame()
    assert not is_proxy(frame)
    assert not is_dask(frame)
    assert is_dask(object.__new__(dask_cudf.DataFrame))
