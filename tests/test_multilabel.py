"""The multi-label samplers, against slow versions that follow their definitions line by line."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import gpuimb
from gpuimb.compose import TableSampler
from gpuimb.multilabel import MLROS, MLRUS, MLSMOTE, imbalance_ratios
from tests.cases import resample, tagged
from tests.optional import Optional

pd = Optional("pandas")
X, y = tagged()


def ratios(y):
    return y.sum(axis=0).max() / y.sum(axis=0)


def rare_labels(y):
    return np.flatnonzero(ratios(y) > ratios(y).mean()).tolist()


def slow_mlros(y, percentage, rng):
    rows, bags = list(range(len(y))), rare_labels(y)
    left = int(len(y) * percentage / 100)
    while left and bags:
        for label in bags[:left]:
            bag = np.flatnonzero(y[:, label])
            rows.append(bag[int(rng.random_sample() * len(bag))])
            left -= 1
            if ratios(y[rows])[label] <= ratios(y).mean():
                bags.remove(label)
    return rows


def slow_mlsmote(X, y, k, rule, metric, rng):
    X_new, y_new = list(X), list(y)
    for label in rare_labels(y):
        bag = np.flatnonzero(y[:, label])
        slots, gaps = rng.randint(0, k, len(bag)), rng.random_sample(len(bag))
        for seed, slot, gap in zip(bag, slots, gaps, strict=True):
            others = bag[bag != seed]
            near = others[np.argsort(cdist(X[[seed]], X[others], metric)[0], kind="stable")[:k]]
            X_new.append(X[seed] + gap * (X[near[slot]] - X[seed]))
            votes = y[[seed, *near]]
            by_rule = {
                "ranking": votes.sum(axis=0) > (k + 1) / 2,
                "union": votes.any(axis=0),
                "intersection": votes.all(axis=0),
            }
            y_new.append(by_rule[rule])
    return np.array(X_new), np.array(y_new)


def test_ratios(backend):
    assert len(rare_labels(y)) == 3
    assert_allclose(imbalance_ratios(backend(y)), ratios(y))
    assert_allclose(imbalance_ratios(sparse.csc_array(y)), ratios(y))


def test_a_stored_zero_is_no_label():
    stored = sparse.csr_matrix(np.ones((3, 2)))
    stored.data[[1, 3]] = 0
    assert imbalance_ratios(stored).tolist() == [1, 3]
    assert stored.nnz == 6


@pytest.mark.parametrize(("percentage", "runs_out"), [(0, True), (5, True), (400, False)])
def test_mlros(backend, percentage, runs_out):
    rows = slow_mlros(y, percentage, np.random.RandomState(1))
    assert (len(rows) == len(y) + int(len(y) * percentage / 100)) == runs_out
    sampler = MLROS(percentage, random_state=1)
    X_new, y_new = resample(sampler, X, y, backend)
    assert_array_equal(X_new, X[rows])
    assert_array_equal(y_new, y[rows])
    assert sampler.sample_indices_.tolist() == rows


@pytest.mark.parametrize("percentage", [0, 25, 60])
def test_mlrus(backend, percentage):
    free = [row for row in range(len(y)) if not y[row, rare_labels(y)].any()]
    dropped = np.random.RandomState(1).permutation(free)[: len(y) * percentage // 100]
    X_new, y_new = resample(MLRUS(percentage, random_state=1), X, y, backend)
    assert_array_equal(X_new, np.delete(X, dropped, axis=0))
    assert_array_equal(y_new, np.delete(y, dropped, axis=0))


@pytest.mark.parametrize("rule", ["ranking", "union", "intersection"])
@pytest.mark.parametrize(("k", "metric"), [(5, "euclidean"), (2, "cosine")])
def test_mlsmote(backend, rule, k, metric):
    sampler = MLSMOTE(k, label_rule=rule, metric=metric, random_state=1)
    X_new, y_new = resample(sampler, X, y, backend)
    X_slow, y_slow = slow_mlsmote(X, y, k, rule, metric, np.random.RandomState(1))
    assert_allclose(X_new, X_slow)
    assert_array_equal(y_new, y_slow)


def test_mlsmote_takes_the_neighbours_commonest_category():
    table = [[float(i), "a" if i != 9 else "b"] for i in range(12)]
    labels = [[1, i > 7] for i in range(12)]
    X_new, _ = TableSampler(MLSMOTE(3, random_state=0)).fit_resample(table, labels)
    assert [category for _, category in X_new[12:]] == ["a"] * 4


@pytest.mark.parametrize("kind", [MLROS, MLRUS, MLSMOTE])
def test_equally_common_labels_are_left_alone(kind):
    even = np.tile(np.eye(2, dtype=int), (len(X) // 2, 1))
    assert_array_equal(kind().fit_resample(X, even)[0], X)


def test_mlrus_keeps_the_index_and_names_the_rare_labels():
    index, sampler = np.arange(len(X))[::-1] * 2, MLRUS(random_state=0)
    labels = pd.DataFrame(y, index, list("abcdef"))
    with gpuimb.config_context(keep_index=True):
        X_new, y_new = sampler.fit_resample(pd.DataFrame(X, index), labels)
    assert y_new.equals(labels.loc[X_new.index])
    assert sampler.sampling_strategy_ == labels[["d", "e", "f"]].sum().to_dict()


def test_mlrus_leaves_no_label_rarer_than_the_rare_ones():
    after = MLRUS(100, random_state=0).fit_resample(X, y)[1].sum(axis=0)
    assert after[3:].tolist() == y[:, 3:].sum(axis=0).tolist()
    assert after[:3].min() == after[3:].max()


def test_scarce_labels_can_be_allowed():
    scarce = np.zeros((len(X), 5), int)
    scarce[:, 0], scarce[:80, 1], scarce[[3, 4], 2], scarce[7, 3] = 1, 1, 1, 1
    with pytest.raises(ValueError, match=r"label 2 has 2, label 3 has 1.*Lower k_neighbors"):
        MLSMOTE().fit_resample(X, scarce[:, :4])
    plan = MLSMOTE(scarce_labels="allow").plan(X, scarce)
    assert plan.source[len(X) :].tolist() == [3, 4, 7]
    assert plan.partner[len(X) :].tolist() == [4, 3, -1]
    assert_array_equal(plan.labels, scarce[plan.source])


def test_a_wide_sparse_y_is_never_made_dense():
    wide = sparse.hstack([sparse.csr_matrix(y), sparse.csr_matrix((len(y), 2**17), dtype=int)])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sparse.csr_matrix, "toarray", None)
        y_new = MLSMOTE(scarce_labels="allow", random_state=0).fit_resample(X, wide.tocsr())[1]
    assert_array_equal(y_new[:, :6].toarray(), MLSMOTE(random_state=0).fit_resample(X, y)[1])


@pytest.mark.parametrize(
    "call", [imbalance_ratios, lambda y: MLROS().fit(X, y), lambda y: MLSMOTE().plan(X, y)]
)
@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (y * [1, 1, 0, 1, 1, 1], "No row bears label 2.*Drop such columns"),
        (y * 0, "all zeros"),
        (np.where(X[:, :1] > 1, np.nan, y), "missing values"),
        (y * 2, "holds 2, so it is not multi-label"),
        (sparse.csr_matrix(y / 2), "holds 0.5"),
        (y[:, 0], "one column.*gpuimb.over_sampling"),
        (y.astype(str), "neither numbers nor booleans.*MultiLabelBinarizer"),
        ([np.flatnonzero(row).tolist() for row in y], "differ in length.*MultiLabelBinarizer"),
    ],
)
def test_bad_labels(call, labels, message):
    with pytest.raises(ValueError, match=message):
        call(labels)
