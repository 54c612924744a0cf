"""On any rows, every index on every instruction set gives what brute force in float64 gives."""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from cpu_fallback import cluster, draws, rows
from cpu_fallback.request import NO_ROW, Metric
from gpuimb._core.arrays import root_sums
from gpuimb.backend.cpu import CpuBackend
from gpuimb.backend.kmeans.fits import lloyd
from gpuimb.backend.matrix import Dense, Sparse
from gpuimb.backend.search import Search
from gpuimb.backend.stumps import SortedColumns
from tests.definitions import ranked, squared_distances
from tests.hard_rows import DATA
from tests.kernels.forcing import COMPILED, IN_NUMPY, held_to, using

pytest.importorskip("hypothesis")
from hypothesis import given, settings
from hypothesis import strategies as st


def _read_only(X):
    X.flags.writeable = False
    return X


def _unaligned(X):
    memory = np.empty(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    memory[...] = X
    return memory


LAYOUTS = [
    np.ascontiguousarray,
    np.asfortranarray,
    lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    lambda X: X[::-1].copy()[::-1],
    _read_only,
    _unaligned,
]


@st.composite
def tables(draw, most_rows=330):
    n = draw(st.integers(1, most_rows) | st.integers(most_rows // 2, most_rows))
    width = draw(st.sampled_from([1, 2, 3, 5, 7, 8, 9, 15, 16, 17, 31, 33, 49, 67]))
    rng, dtype = np.random.RandomState(draw(st.integers(0, 99))), draw(st.sampled_from("fd"))
    X = rng.randn(max(n, 10), width).astype(dtype)
    if draw(st.booleans()):  # so that a few axes hold the variance
        X *= np.geomspace(1, 0.01, width, dtype=dtype)
    X = DATA[draw(st.sampled_from(list(DATA)))](X, rng).astype(dtype)[:n]
    return draw(st.sampled_from(LAYOUTS))(X), rng


def assert_exact(index, kernels, table, data):
    (X, rng), n = table, len(table[0])
    k = data.draw(st.integers(1, min(n, 12)) | st.integers(1, n))
    if "sparse" in index:
        X = X * (rng.rand(*X.shape) < data.draw(st.sampled_from([0.05, 0.5])))
    queries, everyone = rng.randint(n, size=min(n, 70)), np.arange(n)
    distances = squared_distances(X, X)
    with held_to(index, kernels) as ran:
        search = Search(
            CpuBackend(), Sparse(sparse.csr_matrix(X)) if "sparse" in index else Dense(X)
        )
        for sign in 1, -1:
            expected = ranked(distances, queries, everyone, k, keep_self=True, sign=sign)
            found = (
                search.nearest(queries, everyone, k, keep_self=True)
                if sign > 0
                else search.farthest(queries, everyone, k)
            )
            assert_array_equal(found.rows, expected)
            assert_array_equal(found.squared, distances[queries[:, None], expected])
        others = search.nearest(queries, everyone, k).rows
        assert_array_equal(others[:, : n - 1], ranked(distances, queries, everyone, min(k, n - 1)))
        assert (others[:, n - 1 :] == NO_ROW).all()

        # A radius through the row of rank r, with that row as the tie-break, has r rows inside it.
        rank = rng.randint(min(k + 2, n), size=len(queries))
        edge = ranked(distances, queries, everyone, n, keep_self=True)[np.arange(len(rank)), rank]
        radii = distances[queries, edge]
        counts = search.count_within(queries, everyone, radii, k, before=edge, keep_self=True)
        assert_array_equal(counts, np.minimum(rank, k))
    assert ran


@pytest.mark.parametrize("index", COMPILED)
@settings(max_examples=40)
@given(table=tables(), data=st.data())
def test_every_compiled_index(kernels, index, table, data):
    assert_exact(index, kernels, table, data)


@pytest.mark.parametrize("index", IN_NUMPY)
@settings(max_examples=40)
@given(table=tables(), data=st.data())
def test_every_index_in_numpy(index, table, data):
    assert_exact(index, None, table, data)


def by_both(kernels, job):
    results = []
    for own in kernels, None:
        with using(own):
            results.append(job())
    for ours, plain in zip(*results, strict=True):
        assert_array_equal(ours, plain, strict=True)


@pytest.mark.parametrize("index", ["table", "tree", "floats"])
@settings(max_examples=15)
@given(seed=st.integers(0, 99), n_codes=st.integers(0, 3), group=st.integers(1, 4))
def test_categories_and_shares(kernels, index, seed, n_codes, group):
    rng, everyone = np.random.RandomState(seed), np.arange(200)
    metric = Metric(n_codes, 0.7) if group == 1 else Metric(group=group)
    shares = rng.dirichlet(np.ones(max(group, 2)), (200, 3)).reshape(200, -1)
    matrix = Dense(np.c_[shares, rng.randint(5, size=(200, metric.n_codes))])
    with using(None):
        table = Search(CpuBackend(), matrix, metric).squared_distances(everyone, everyone)
    with held_to(index, kernels):
        search = Search(CpuBackend(), matrix, metric)
        assert_array_equal(search.squared_distances(everyone, everyone), table)
        assert_array_equal(
            search.nearest(everyone, everyone, 4).rows, ranked(table, everyone, everyone, 4)
        )


@settings(max_examples=25)
@given(table=tables(), k=st.integers(1, 5))
def test_a_radius_from_nearby_rows_holds_k_rows(kernels, table, k):
    X = np.tile(table[0], (6, 1)) * table[1].uniform(0.9, 1, (6 * len(table[0]), 1))
    everyone, backend = np.arange(len(X)), CpuBackend()
    backend.finds_nearby_quickly = lambda *_: True
    with held_to("tree", kernels):
        reach = Search(backend, Dense(X)).reach(everyone, k, 0)
    assert np.isfinite(reach).all()
    assert ((squared_distances(X[::40], X) <= reach[::40, None]).sum(axis=1) > k).all()


@settings(max_examples=15)
@given(seed=st.integers(0, 99), high=st.integers(2, 2**31 - 1), n=st.integers(1, 3000))
def test_draws_are_numpys_and_leave_its_state(kernels, seed, high, n):
    def drawn():
        rng = np.random.RandomState(seed)
        rng.randn(2 * seed + 1)  # which leaves a spare normal number in the state
        with mock.patch.object(draws, "_FEWEST", 1):
            return [draws.integers(rng, high, n), draws.fractions(rng, n), rng.randn(3)]

    by_both(kernels, drawn)


@settings(max_examples=25)
@given(table=tables(), as_float32=st.booleans())
def test_sums_of_roots(kernels, table, as_float32):
    squared = np.square(table[0], dtype=np.float64)[:, ::-1]
    by_both(kernels, lambda: [root_sums(squared, as_float32=as_float32)])


@settings(max_examples=25)
@given(table=tables(), order=st.sampled_from("CF"))
def test_blending(kernels, table, order):
    X, rng = np.ascontiguousarray(table[0]), table[1]
    ends, gap = rng.randint(len(X), size=(2, 300)), rng.uniform(-1, 1, 300)

    def blended():
        rows.blend(X, *ends, gap, out := np.empty((300, X.shape[1]), X.dtype, order), 2)
        return [out]

    by_both(kernels, blended)


@settings(max_examples=25)
@given(table=tables(), n_clusters=st.integers(1, 6), is_weighted=st.booleans())
def test_a_pass_of_k_means(kernels, table, n_clusters, is_weighted):
    X, rng = table
    centres = X[rng.randint(len(X), size=n_clusters)].astype(np.float64, order="C")
    weights = rng.rand(X.shape[1]) if is_weighted else np.ones(X.shape[1])

    def step():
        labels = np.empty(len(X), np.int32)
        return cluster.cluster_step(X, centres, weights, labels, 2), labels

    by_both(kernels, step)


@settings(max_examples=25)
@given(seed=st.integers(0, 99), n=st.integers(4, 200), n_classes=st.integers(2, 4))
def test_the_best_cut(kernels, seed, n, n_classes):
    rng = np.random.RandomState(seed)
    X, weights = np.rint(5 * rng.randn(n, 3)).astype(np.float32), rng.uniform(0.1, 1, n)
    cuts = []
    for own in kernels, None:
        with using(own):
            cuts.append(SortedColumns(CpuBackend(), X, np.arange(n) % n_classes).best_cut(weights))
    assert cuts[0].lead == pytest.approx(cuts[1].lead, abs=1e-9)
    assert cuts[0].lead < 1e-9 or cuts[0][:3] == cuts[1][:3]


@settings(max_examples=25)
@given(table=tables(), k=st.integers(1, 80), seed=st.integers(0, 9))
def test_the_rows_lists_of_centres(kernels, table, k, seed):
    matrix = Dense(np.ascontiguousarray(table[0]))

    def clusters():
        found = lloyd(CpuBackend(), matrix, min(k, len(matrix)), np.random.RandomState(seed))
        return found.centres, found.labels

    by_both(kernels, clusters)
