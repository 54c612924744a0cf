"""The kept rows, with their weights, stand for all the rows."""

import pickle
import tracemalloc

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

from gpuimb._thinning import survey
from gpuimb.under_sampling import StreamingUnderSampler

pd = pytest.importorskip("pandas")


def table_of(n=200_000):
    rng = np.random.RandomState(0)
    x, kind = rng.randn(n), rng.choice(list("abcdef"), n)
    y = x + (kind == "c") + rng.randn(n) / 2 > 3.2
    return pd.DataFrame({"id": np.arange(n), "x": x, "kind": kind, "y": y})


TABLE = table_of()


@pytest.mark.parametrize("importance", [False, True])
@pytest.mark.parametrize("key", ["id", None])
def test_counts_and_weighted_sums_are_right_on_average(importance, key):
    found = []
    for seed in range(6):
        sampler = StreamingUnderSampler(importance=importance, key=key, random_state=seed)
        thin = sampler.fit(TABLE, "y").thin(TABLE)
        assert thin[thin.y].sample_weight.tolist() == [1.0] * TABLE.y.sum()
        common = thin[~thin.y]
        found.append(
            [len(common), common.sample_weight.sum(), common.sample_weight @ (common.x > 2)]
        )
    expected = [10 * TABLE.y.sum(), (~TABLE.y).sum(), (~TABLE.y & (TABLE.x > 2)).sum()]
    assert np.mean(found, axis=0) == pytest.approx(expected, rel=0.05)
    assert sampler.sampling_strategy_ == {False: expected[0]}


def test_rows_that_look_rare_are_kept_more_often_but_not_those_that_the_pilot_saw():
    thin = StreamingUnderSampler(key="id", random_state=0).fit(TABLE, "y").thin(TABLE)
    common, usual = thin[~thin.y], (~TABLE.y).sum() / (10 * TABLE.y.sum())
    assert common[common.x > 2.5].sample_weight.median() < 1.5
    by_kind = common[common.x.between(1, 2)].groupby("kind").sample_weight.median()
    assert by_kind["c"] < by_kind["a"] / 1.5
    assert 2 * usual < common.sample_weight.max() <= 10 * usual
    assert np.isclose(common.sample_weight, usual).sum() == pytest.approx(
        TABLE.y.sum() / usual, rel=0.4
    )


def test_a_key_is_no_feature_and_neither_is_a_weight():
    telling = TABLE.assign(id=TABLE.id + 10**6 * TABLE.y, sample_weight=1.0 + TABLE.y)
    sampler = StreamingUnderSampler(key="id").fit(telling, "y")
    assert {name for name, _ in sampler._sieve.slots} == {"x", "kind"}


@pytest.mark.parametrize("importance", [False, True])
def test_thinning_twice_is_still_unbiased(importance):
    sampler = StreamingUnderSampler(0.02, importance=importance, key="id", random_state=0)
    twice = sampler.fit(TABLE, "y").thin(sampler.thin(TABLE))
    assert twice.sample_weight.sum() == pytest.approx(len(TABLE), rel=0.2)


def test_a_weight_of_one_is_no_weight_and_others_are_multiplied():
    sampler = StreamingUnderSampler(importance=False, key="id", weight="w").fit(TABLE, "y")
    assert sampler.thin(TABLE.assign(w=1)).equals(sampler.thin(TABLE))
    assert set(sampler.thin(TABLE.assign(w=3)).w.round(9)) == set(
        (3 * sampler.thin(TABLE).w).round(9)
    )


def test_fit_fixes_a_seed_and_the_pickle_is_small():
    first, second = (StreamingUnderSampler().fit(TABLE, "y") for _ in range(2))
    assert first.thin(TABLE).equals(pickle.loads(stored := pickle.dumps(first)).thin(TABLE))
    assert not first.thin(TABLE).index.equals(second.thin(TABLE).index)
    assert len(stored) < 40_000


def test_a_key_that_repeats_and_a_sample_that_overflows_depend_on_no_order(monkeypatch):
    monkeypatch.setattr(survey, "MOST_FOR_PILOT", 300)
    monkeypatch.setattr(survey, "_MOST_SCORED", 20_000)
    table, sampler = TABLE.assign(id=TABLE.id // 3), StreamingUnderSampler(key="id", random_state=0)
    thin = sampler.fit(table, "y").thin(table)
    assert sampler.fit(table[::-1], "y").thin(table).equals(thin)
    assert len(thin) == pytest.approx(11 * table.y.sum(), rel=0.1)


def test_flags_alone_tell_rows_apart():
    flags = (np.arange(2**14)[:, None] >> np.arange(14) & 1) / 2
    for table in pd.DataFrame(flags), pd.DataFrame({"vector": list(flags)}):
        table["y"] = np.arange(2**14) < 800
        thin = (
            StreamingUnderSampler(1.0, importance=False, random_state=0).fit(table, "y").thin(table)
        )
        assert len(thin) == pytest.approx(1600, abs=90)


def test_many_classes_and_a_ratio_that_is_met():
    table = TABLE.assign(y=np.where(TABLE.id % 2, 0, TABLE.id // 2 % 500))
    sampler = StreamingUnderSampler(0.5, key="id", random_state=0).fit(table, "y")
    assert sampler.sampling_strategy_ == {0: 400}
    assert len(sampler.thin(table)) == pytest.approx(499 * 200 + 400, abs=70)
    assert (
        sampler.set_params(sampling_strategy=1e-4)
        .fit(table, "y")
        .thin(table)
        .sample_weight.eq(1)
        .all()
    )


def test_memory_does_not_grow_with_the_rows():
    def peak(table):
        tracemalloc.start()
        StreamingUnderSampler(key="id").fit(table, "y")
        return tracemalloc.get_traced_memory()[1], tracemalloc.stop()

    assert peak(table_of(2_000_000).drop(columns="kind"))[0] < 24 * 2**20


@pytest.mark.parametrize(
    ("options", "table", "label", "message"),
    [
        ({}, TABLE, "z", "needs one column 'z'"),
        ({"key": "z"}, TABLE, "y", "needs one column 'z'"),
        ({"key": "y"}, TABLE, "y", "columns of their own"),
        ({}, TABLE[["y"]], "y", "Add a key"),
        ({}, TABLE, TABLE.y, "give its name"),
        ({}, TABLE[:0], "y", "no rows"),
        ({}, TABLE[~TABLE.y], "y", "only one class"),
        ({}, TABLE, "x", "over 100,000 distinct labels"),
        ({}, TABLE.assign(y=TABLE.y.where(TABLE.x < 3)), "y", "missing labels"),
        ({}, TABLE.to_numpy(), "y", "use ImportanceUnderSampler"),
        ({}, "rows.parquet", "y", "scan_parquet"),
        ({"weight": "kind"}, TABLE, "y", "does not hold numbers"),
        ({"sampling_strategy": {2: 1}}, TABLE, "y", "does not hold"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named(options, table, label, message):
    with pytest.raises((TypeError, ValueError), match=message):
        StreamingUnderSampler(**options).fit(table, label).thin(table)


def test_thin_needs_a_fit_and_the_columns_of_that_fit():
    with pytest.raises(NotFittedError):
        StreamingUnderSampler().thin(TABLE)
    with pytest.raises(ValueError, match="needs one column 'x'"):
        StreamingUnderSampler().fit(TABLE, "y").thin(TABLE.drop(columns="x"))


@pytest.mark.parametrize("importance", [False, True])
@pytest.mark.parametrize("weight", ["sample_weight", "second"])
def test_one_seed_draws_anew_on_a_table_that_it_has_thinned(importance, weight):
    options = {"importance": importance, "key": "id", "random_state": 0}
    once = StreamingUnderSampler(0.02, **options).fit(TABLE, "y").thin(TABLE)
    once = once.drop(columns="sample_weight")
    twice = StreamingUnderSampler(0.1, weight=weight, **options).fit(once, "y").thin(once)
    assert twice[weight].sum() == pytest.approx(len(once), rel=0.1)


@pytest.mark.parametrize("importance", [False, True])
def test_a_table_of_few_distinct_rows_needs_a_key(importance):
    flags = TABLE.assign(x=TABLE.x > 0)
    with pytest.raises(ValueError, match=r"about \d\d,\d+ exact copies.*as key"):
        StreamingUnderSampler(importance=importance).fit(flags.drop(columns="id"), "y")
    thin = StreamingUnderSampler(importance=importance, key="id", random_state=0).fit(flags, "y")
    assert thin.thin(flags).sample_weight.sum() == pytest.approx(len(flags), rel=0.1)


def test_a_label_column_can_be_named_by_a_numpy_integer():
    table = TABLE.set_axis([0, 1, 2, 3], axis=1)
    sampler = StreamingUnderSampler(importance=False, key=0).fit(table, table.columns[-1])
    assert sampler.class_sizes_[True] == TABLE.y.sum()
