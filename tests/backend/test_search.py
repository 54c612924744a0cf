"""The first promise: every index gives what a slow float64 search gives, bit for bit."""

from contextlib import nullcontext
from itertools import count
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import gpuimb
from benchmarks.measuring import peak_allocated
from cpu_fallback.plain.search import PlainIndex
from cpu_fallback.request import NO_ROW, Metric, Rows
from gpuimb._core.arrays import move_sparse, to_host
from gpuimb.backend.choice import backend_on
from gpuimb.backend.cuda.index import Tuning
from gpuimb.backend.matrix import Dense, Sparse
from gpuimb.backend.search import Search, far_groups
from gpuimb.neighbors import kneighbors
from tests.conftest import running_on
from tests.definitions import neighbours, ranked, squared_distances
from tests.hard_rows import DATA
from tests.kernels.forcing import COMPILED, IN_NUMPY, held_to, using

ON_CUDA = [
    pytest.param(name, marks=pytest.mark.cuda)
    for name in ("CUDA float16", "CUDA float32", "CUDA sparse")
]
ON_CPU = *IN_NUMPY, *COMPILED


@pytest.fixture(params=[*ON_CPU, *ON_CUDA])
def search_in(request, monkeypatch):
    """Makes a Search that is held to one index, whatever the input's size."""
    index = request.param
    # Small regions and little patience, so that these few rows meet every part of a GPU's search.
    tuning = Tuning("float16" in index, region_bits=0, ordered_from=0, patience=40, stage_bits=1)
    monkeypatch.setattr("gpuimb.backend.cuda.backend.CudaBackend.tuning", tuning)
    monkeypatch.setattr("gpuimb.backend.matrix._DENSE_TILE_WIDTH", 0)
    with (
        running_on("cpu" if index in ON_CPU else "cuda") as place,
        held_to(index) if index in ON_CPU else nullcontext(),
    ):

        def make(X, metric=Metric()):  # noqa: B008
            is_sparse = "sparse" in index
            matrix = (
                Sparse(move_sparse(sparse.csr_matrix(X), place.device))
                if is_sparse
                else Dense(place(X))
            )
            return Search(backend_on(place.device), matrix, metric), place

        yield make


def case(kind, dtype):
    rng = np.random.RandomState(sorted(DATA).index(kind) + 100 * (dtype == np.float32))
    n, width = rng.randint(260, 420), rng.choice([1, 3, 7, 9, 17, 33, 70])
    X = DATA[kind](rng.randn(n, width).astype(dtype), rng).astype(dtype)
    queries, references = rng.choice(n, 131), np.flatnonzero(rng.rand(n) < 0.9)
    return X, queries, references, int(rng.choice([1, 2, 5, 11]))


def assert_lists(found, table, queries, expected):
    assert_array_equal(to_host(found.rows), expected)
    assert_array_equal(to_host(found.squared), table[queries[:, None], expected])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", DATA)
def test_every_question_is_answered_exactly(search_in, kind, dtype):
    X, queries, references, k = case(kind, dtype)
    (search, place), table = search_in(X), squared_distances(X, X)
    asked = place(queries), place(references)

    assert_lists(search.nearest(*asked, k), table, queries, ranked(table, queries, references, k))
    farthest = ranked(table, queries, references, k, keep_self=True, sign=-1)
    assert_lists(search.farthest(*asked, k), table, queries, farthest)

    # A radius through the row of rank r, with that row as the tie-break, has r rows inside it.
    rank = np.arange(len(queries)) % 9
    edge = ranked(table, queries, references, 9)[np.arange(len(queries)), rank]
    counts = search.count_within(*asked, place(table[queries, edge]), 6, before=place(edge))
    assert_array_equal(to_host(counts), np.minimum(rank, 6))


@pytest.mark.parametrize("trial_seconds", [0, 1])
def test_without_the_kernels_a_trial_chooses_between_tree_and_product(trial_seconds, monkeypatch):
    X = np.random.RandomState(0).randn(6000, 12) * np.logspace(0, 4, 12)
    clock = mock.Mock(perf_counter=count(0, trial_seconds).__next__)
    monkeypatch.setattr("cpu_fallback.plain.search.time", clock)
    product = mock.create_autospec(PlainIndex._candidates, side_effect=PlainIndex._candidates)
    monkeypatch.setattr(PlainIndex, "_candidates", product)
    with gpuimb.config_context(backend="cpu"), using(None):
        nearest = kneighbors(X, 3)[1]
    few = np.arange(50)
    assert_array_equal(nearest[few], ranked(squared_distances(X[few], X), few, np.arange(6000), 3))
    assert product.called == bool(trial_seconds)


@pytest.mark.parametrize("k", [33, 100, 299])
def test_any_k(search_in, k):
    X, rows = np.rint(3 * np.random.RandomState(k).randn(300, 4)), np.arange(300)
    (search, place), table = search_in(X), squared_distances(X, X)
    found = search.nearest(place(rows[:9]), place(rows), k)
    assert_lists(found, table, rows[:9], ranked(table, rows[:9], rows, k))


@pytest.mark.parametrize("kind", ["gaussian", "duplicates", "two modes"])
def test_a_tiny_memory_budget_changes_nothing(search_in, kind):
    X, queries, references, k = case(kind, np.float32)
    with gpuimb.config_context(working_memory=0.01):
        (search, place), table = search_in(X), squared_distances(X, X)
    asked, expected = (place(queries), place(references)), ranked(table, queries, references, k)
    assert_lists(search.nearest(*asked, k), table, queries, expected)
    radius = table[queries, expected[:, -1]]
    counts = search.count_within(*asked, place(radius), 20, before=place(expected[:, -1]))
    assert_array_equal(to_host(counts), k - 1)


def test_many_stages_and_blocks(search_in):
    rng = np.random.RandomState(0)
    X = rng.randn(9001, 20).astype(np.float32)
    X[:, 0] += 3e4 * (np.arange(len(X)) % 2)  # which half precision cannot filter
    (search, place), rows = search_in(X), np.arange(len(X))
    table = squared_distances(X[:140], X)
    found = search.nearest(place(rows[:140]), place(rows), 3)
    assert_lists(found, table, rows[:140], ranked(table, rows[:140], rows, 3))


def test_ties_beyond_any_candidate_list(search_in):
    X, rows = np.eye(150, dtype=np.float32), np.arange(150)
    (search, place), table = search_in(X), squared_distances(X, X)
    assert_lists(search.nearest(place(rows), place(rows), 2), table, rows, neighbours(X, 2))


def test_tied_nearest_lists_every_tie(search_in):
    X, rows = (
        np.random.RandomState(0).permutation(np.indices([6] * 3).reshape(3, -1).T),
        np.arange(200),
    )
    X = X[:200] + 0.5 * (rows < 20)[:, None]
    (search, place), table = search_in(X), squared_distances(X[:30], X[30:])
    first, second, squared = map(to_host, search.tied_nearest(place(rows[:30]), place(rows[30:])))
    expected = np.argwhere(table == table.min(axis=1, keepdims=True))
    assert sorted(zip(first, second - 30, strict=True)) == list(map(tuple, expected))
    assert_array_equal(squared, table[first, second - 30])


@pytest.mark.parametrize("kind", ["gaussian", "lattice", "duplicates"])
@pytest.mark.parametrize("largest", [0.1, 0.9])
def test_enemies_are_of_other_classes(search_in, kind, largest):
    X, queries, references, k = case(kind, np.float32)
    rng = np.random.RandomState(0)
    classes = rng.randint(1, 9, len(X)) * (rng.rand(len(X)) > largest)
    queries = np.tile(queries, 2)
    (search, place), table = search_in(X), squared_distances(X, X)
    expected = [
        ranked(table, [q], references[classes[references] != classes[q]], k)[0] for q in queries
    ]
    found = search.nearest_enemies(place(queries), place(references), k, place(classes))
    assert_lists(found, table, queries, np.array(expected))


FAR_COLUMNS = {
    "sentinel": lambda x, rng: np.where(rng.rand(len(x)) < 0.3, -999_999_999, x),
    "dates": lambda x, rng: 1.7e12 + 86_400_000 * rng.geometric(0.2, len(x)),
    "two modes": lambda x, rng: x + 3e6 * rng.randint(-1, 2, len(x)),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", FAR_COLUMNS)
def test_far_groups_are_folded_and_stay_exact(backend, kind, dtype, monkeypatch):
    monkeypatch.setattr("gpuimb.backend.search.far_groups.WORTHWHILE_PAIRS", 0)
    rng, rows = np.random.RandomState(0), np.arange(500)
    X = rng.randn(500, 5)
    X[:, 1], X[:3, 3] = FAR_COLUMNS[kind](X[:, 1], rng), 1e8
    X = X.astype(dtype)
    search, table = Search(backend_on(backend.device), Dense(backend(X))), squared_distances(X, X)
    expected, asked = ranked(table, rows, rows, 6), (backend(rows), backend(rows))
    assert_lists(search.nearest(*asked, 6), table, rows, expected)
    edge = expected[rows, rows % 6]
    counts = search.count_within(*asked, backend(table[rows, edge]), 9, before=backend(edge))
    assert_array_equal(to_host(counts), rows % 6)
    (fold,) = search.backend._folds.values()
    assert np.median(to_host(fold.matrices[0].gather(slice(0, 500))).std(axis=0)) < 100


@pytest.mark.parametrize("kind", FAR_COLUMNS)
def test_a_search_among_few_rows_folds_only_those(backend, kind, monkeypatch):
    monkeypatch.setattr("gpuimb.backend.search.far_groups.WORTHWHILE_PAIRS", 0)
    rng = np.random.RandomState(0)
    X = rng.randn(2000, 5)
    X[:, 1] = FAR_COLUMNS[kind](X[:, 1], rng)
    search, table = Search(backend_on(backend.device), Dense(backend(X))), squared_distances(X, X)
    for first in 0, 3:  # other rows each time, so the first fold must not be used again
        queries, references = np.arange(first, 2000, 25), np.arange(first, 2000, 10)
        with mock.patch.object(far_groups, "_values_of", wraps=far_groups._values_of) as read:
            found = search.nearest(backend(queries), backend(references), 6)
        assert_lists(found, table, queries, ranked(table, queries, references, 6))
        assert [len(call.args[1][0].ids) for call in read.call_args_list] == [240]


@pytest.mark.parametrize("share_of_zero_rows", [0, 0.1])
@pytest.mark.parametrize("scale", [1e-9, 1e-4])
def test_a_column_on_a_tiny_scale_costs_no_pass_over_the_rows(scale, share_of_zero_rows):
    rng = np.random.RandomState(0)
    X = rng.randn(50_000, 8) * (rng.rand(50_000, 1) >= share_of_zero_rows)
    X[:, 2] *= scale
    with mock.patch.object(far_groups, "_divisions") as cuts:
        assert (
            far_groups.folded(backend_on(None), [Rows.of(Dense(X), np.arange(len(X)))], 0) is None
        )
    cuts.assert_not_called()


def test_far_columns_are_read_within_the_memory_budget():
    X = np.random.RandomState(0).randn(100_000, 60)
    X[::3, :50] = -999_999_999
    with gpuimb.config_context(working_memory=4):
        rows = [Rows.of(Dense(X), np.arange(len(X)))]
        assert far_groups.folded(backend_on(None), rows, 0).n_groups == 2
        assert peak_allocated(lambda: far_groups.folded(backend_on(None), rows, 0)) < X.nbytes / 3


@pytest.mark.parametrize("is_sorted", [False, True])
def test_many_small_groups_are_still_found(is_sorted):
    rng = np.random.RandomState(0)
    X, codes = rng.randn(100_000, 4), np.arange(100_000) // 20 * 1e6
    X[:, 0] = codes if is_sorted else rng.permutation(codes)
    fold = far_groups.folded(backend_on(None), [Rows.of(Dense(X), np.arange(len(X)))], 0)
    assert fold.n_groups == 5000


@pytest.mark.parametrize("value", [1.0, 3**-0.5, None], ids=["whole", "all alike", "any"])
def test_sparse_rows_that_share_no_column(search_in, value):
    rng, rows = np.random.RandomState(0), np.arange(200)
    X = (rng.rand(200, 300) < 0.007) * (rng.randn(200, 300) if value is None else value)
    (search, place), table = search_in(X), squared_distances(X, X)
    asked = place(rows[:40]), place(rows)
    assert_lists(search.nearest(*asked, 30), table, rows[:40], ranked(table, rows[:40], rows, 30))
    farthest = ranked(table, rows[:40], rows, 7, keep_self=True, sign=-1)
    assert_lists(search.farthest(*asked, 7), table, rows[:40], farthest)


def test_zeros_of_either_sign_are_copies(search_in):
    X, rows = np.zeros((300, 1)), np.arange(300)
    for sign in 1, -1:
        X[:10], X[10:] = sign * 0.0, -sign * 0.0
        search, place = search_in(X)
        assert to_host(search.nearest(place(rows[-1:]), place(rows), 3).rows).tolist() == [
            [0, 1, 2]
        ]


def test_within_leaves_slots_empty(search_in):
    search, place = search_in(np.array([[0.0], [1.0], [2.0], [9.0]]))
    found = search.nearest(place([0, 3]), place([0, 1, 2, 3]), 3, within=place([4.0, 1.0]))
    assert to_host(found.rows).tolist() == [[1, 2, NO_ROW], [NO_ROW] * 3]


@pytest.mark.parametrize("n", [60, 400])
def test_distance_sums_add_in_order(backend, n):
    X, rows = np.random.RandomState(0).randn(n, 40).astype(np.float32), np.arange(n)
    search = Search(backend_on(backend.device), Dense(backend(X)))
    expected = np.cumsum(np.sqrt(squared_distances(X, X)), axis=1)[:, -1]
    assert_array_equal(to_host(search.distance_sums(backend(rows), backend(rows))), expected)


def test_mismatched_categories_add_a_penalty(search_in):
    rng, rows = np.random.RandomState(0), np.arange(300)
    X = np.c_[rng.randn(300, 2), rng.randint([2, 5, 20], size=(300, 3))]
    table = squared_distances(X[:, :2], X[:, :2]) + 0.7 * (X[:, None, 2:] != X[:, 2:]).sum(axis=2)
    search, place = search_in(X, Metric(n_codes=3, penalty=0.7))
    asked = place(rows[:70]), place(rows)
    assert_lists(search.nearest(*asked, 4), table, rows[:70], ranked(table, rows[:70], rows, 4))
    farthest = ranked(table, rows[:70], rows, 4, keep_self=True, sign=-1)
    assert_lists(search.farthest(*asked, 4), table, rows[:70], farthest)


@pytest.mark.parametrize("group", [2, 3])
def test_grouped_columns_are_summed_before_squaring(search_in, group):
    shares, rows = np.random.RandomState(0).dirichlet(np.ones(group), (300, 2)), np.arange(300)
    X, runs = shares.reshape(300, -1), np.abs(shares[:, None] - shares).cumsum(axis=3)[..., -1]
    table = runs[..., 0] ** 2 + runs[..., 1] ** 2
    search, place = search_in(X, Metric(group=group))
    found = search.nearest(place(rows[:70]), place(rows), 4)
    assert_lists(found, table, rows[:70], ranked(table, rows[:70], rows, 4))


def test_kneighbors_leaves_a_row_out_by_index(backend):
    distances, indices = kneighbors(backend([[1.0], [1.0], [1.0], [4.0]]), 2)
    assert to_host(indices).tolist() == [[1, 2], [0, 2], [0, 1], [0, 1]]
    assert to_host(distances).tolist() == [[0, 0], [0, 0], [0, 0], [3, 3]]


def test_kneighbors_takes_queries_of_another_dtype(backend):
    X, queries = np.float32([[0.0], [1.0]]), np.float64([[0.5 + 1e-12], [0.0]])
    assert to_host(kneighbors(backend(X), 1, queries=backend(queries))[1]).tolist() == [[1], [0]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"k": 3}, "only 2 neighbours"),
        ({"k": 0}, "at least 1"),
        ({"k": 1, "queries": [[1]]}, "columns"),
    ],
)
def test_kneighbors_refuses_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        kneighbors(np.zeros((3, 2)), **arguments)
