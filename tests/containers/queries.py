"""Lazy tables whose labels can be read off their rows, and what their libraries can do to them."""

import warnings
from contextlib import suppress
from functools import cache

import numpy as np
from numpy.testing import assert_array_equal

from tests.optional import Optional

pl, pd, dd = Optional("polars"), Optional("pandas"), Optional("dask.dataframe")
N = 600


def columns():
    """A row is fraud if and only if its `signal` is over 500, and so is a blend of two such."""
    rng = np.random.RandomState(0)
    fraud, key = (rng.rand(N) < 0.25).astype(np.int64), rng.permutation(N)
    signal = 1000 * fraud + rng.rand(N)
    return {"key": key / N, "shop": key % 5 * 1.0, "signal": signal, "fraud": fraud}


def in_memory(lazy):
    for method in "collect", "compute":
        lazy = getattr(lazy, method, lambda lazy=lazy: lazy)()
    return np.asarray(lazy)


def assert_labelled(X, y):
    X, y = in_memory(X), in_memory(y)
    assert 0 < y.sum() < len(y)
    assert_array_equal(X.max(axis=1) > 500, y.ravel())


def split(table):
    if hasattr(table, "collect"):
        return table.drop("fraud"), table.select("fraud")
    return table.drop(columns="fraud"), table.fraud


def narrowed(table):
    names = ["key", "shop", "signal", "fraud"]
    return table.select(names) if hasattr(table, "collect") else table[names]


def is_sound(table):
    """Whether one run of it still has enough rows of each class, all rightly labelled."""
    with suppress(BaseException):
        if hasattr(table, "collect_schema") and table.collect().schema != table.collect_schema():
            return False  # polars 1.30 misjudges some dtypes, and then cannot write the table
        rows = in_memory(narrowed(table)) * 1.0
        is_clean = (np.abs(rows[:, :2]) < 500).all() and ((rows[:, 2] > 500) == rows[:, 3]).all()
        return is_clean and np.isfinite(rows).all() and 8 < rows[:, 3].sum() < 0.4 * len(rows)
    return False


def shuffled(part):
    return part.sample(frac=1) if hasattr(part, "iloc") else part.sample(fraction=1, shuffle=True)


def _calls(library):
    """Arguments to try every method with. `t` is the table."""
    everyones = [
        lambda t: ((), {}),
        lambda t: (("shop",), {}),
        lambda t: ((N - 90,), {}),
        lambda t: ((N - 90, "shop"), {}),
        lambda t: ((0, 1), {}),
        lambda t: ((shuffled,), {}),
        lambda t: ((), {"frac": 1} if library == "dask" else {"fraction": 1, "shuffle": True}),
    ]
    if library == "dask":
        return [
            *everyones,
            lambda t: ((t[["key"]],), {"on": "key"}),
            lambda t: ((["key", "shop", "signal", "fraud"],), {"value_vars": ["more", "most"]}),
            lambda t: ((), {"npartitions": 3}),
        ]
    return [
        *everyones,
        lambda t: ((t.select("key"),), {"on": "key"}),
        lambda t: ((["more", "most"],), {"index": ["key", "shop", "signal", "fraud"]}),
        lambda t: ((N - 90,), {"by": "shop"}),
        lambda t: ((pl.col("key") > 0.05,), {}),
    ]


_NO_QUERIES = "_", "sink", "to_", "show", "collect", "fetch", "inspect", "profile", "remote", "info"
_NO_QUERIES += "visual", "explain", "analyze", "pprint", "compute", "plot", "pop", "pipe", "execute"
_NO_QUERIES += (
    "serialize",
    "deserialize",
    "enforce",
    "shrink",
)  # polars 1 misstates the last's dtype


def _step(name, call, on_columns):
    def step(table):
        arguments, keywords = call(table)
        if on_columns is None:
            more = {"more": 1, "most": 2}
            wide = table.with_columns(**more) if hasattr(table, "collect") else table.assign(**more)
            return narrowed(getattr(wide, name)(*arguments, **keywords))
        return table.with_columns(getattr(pl.col(on_columns), name)(*arguments, **keywords))

    return step


@cache
def steps_of(library):
    """By name, each public method that gives a sound table with some arguments."""
    if library == "dask":
        table = dd.from_pandas(pd.DataFrame(columns()), 2)
        owners = [(dd.DataFrame, None)]
    else:
        table = pl.LazyFrame(columns())
        owners = [(pl.LazyFrame, None), (pl.Expr, "*"), (pl.Expr, "shop")]
    steps = {}
    for owner, on_columns in owners:
        for name in (name for name in dir(owner) if not name.startswith(_NO_QUERIES)):
            for call in _calls(library):
                with suppress(BaseException), warnings.catch_warnings(action="ignore"):
                    if is_sound((step := _step(name, call, on_columns))(table)):
                        steps[name if on_columns is None else f"col({on_columns}).{name}"] = step
                        break
    if library == "dask":
        steps["groupby"] = lambda t: t.groupby("key").max(split_out=3).reset_index()
        steps["set_index"] = lambda t: t.assign(at=t.shop).set_index("at").reset_index(drop=True)
        steps["concat"] = lambda t: dd.concat([t[t.key < 0.5], t[t.key >= 0.5]])
    else:
        steps["group_by"] = lambda t: t.group_by("key").agg(pl.all().first())
        steps["concat"] = lambda t: pl.concat([t.head(99), t.slice(99)])
    return steps
