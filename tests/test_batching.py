"""Batches for a training loop."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuimb._core.arrays import to_host
from gpuimb.batching import BalancedBatchSampler
from gpuimb.over_sampling import SMOTE
from gpuimb.under_sampling import ImportanceUnderSampler
from tests.cases import overlapping, tagged
from tests.optional import Optional

torch = Optional("torch")
X, y = overlapping(500, (0.9, 0.07))


def test_every_batch_is_balanced_and_an_epoch_is_as_long_as_y():
    batches = list(sampler := BalancedBatchSampler(y, 30, random_state=0))
    assert (len(batches), sum(map(len, batches))) == (len(sampler), 500) == (17, 500)
    assert all(np.ptp(np.bincount(y[batch])) <= 2 for batch in batches)
    uses = np.bincount(np.concatenate(batches), minlength=500)
    assert all(np.ptp(uses[y == code]) <= 1 for code in range(3))


def test_each_pass_draws_anew_and_set_epoch_repeats_one():
    sampler = BalancedBatchSampler(y, 64, random_state=0)
    first, second = list(sampler), list(sampler)
    sampler.set_epoch(1)
    assert first != second == list(sampler)


def test_ranks_share_an_epoch():
    ranks = [
        list(BalancedBatchSampler(y, 32, random_state=0, rank=r, world_size=3)) for r in range(3)
    ]
    assert list(map(len, ranks)) == [6, 6, 6]
    rows = np.concatenate([batch for rank in ranks for batch in rank])
    assert np.bincount(rows[y[rows] == 0]).max() == 1
    with pytest.raises(ValueError, match="same int"):
        BalancedBatchSampler(y, 32, world_size=2)


@pytest.mark.parametrize(
    ("strategy", "sizes"), [(0.5, [250, 125, 125]), ({0: 40, 1: 60, 2: 20}, [40, 60, 20])]
)
def test_other_shares(strategy, sizes):
    rows = np.concatenate(list(BalancedBatchSampler(y, 50, sampling_strategy=strategy)))
    assert np.abs(np.bincount(y[rows]) - sizes).max() <= 1


def test_in_a_data_loader():
    rows = torch.utils.data.TensorDataset(torch.tensor(X), labels := torch.tensor(y))
    loader = torch.utils.data.DataLoader(rows, batch_sampler=BalancedBatchSampler(labels, 60))
    assert len(loader) == 9
    assert torch.bincount(next(iter(loader))[1]).tolist() == [20, 20, 20]


def test_carried_values_come_with_their_rows(backend):
    plan = SMOTE(random_state=0).plan(backend(X), backend(y))
    batches = plan.batches(backend(X), 400, shuffle=True, carry=backend(y * 10))
    for _, labels, carried in batches:
        assert_array_equal(to_host(carried), to_host(labels) * 10)


def test_tensors_carry_ids_and_the_plans_own_weights():
    rows, ids = torch.tensor(X), torch.arange(500)
    plan = ImportanceUnderSampler(0.5, random_state=0).plan(rows, torch.tensor(y))
    by_row = dict(zip(plan.source, plan.weights, strict=True))
    for batch, _, carried, weights in plan.batches(rows, 16, carry=ids, shuffle=True):
        assert torch.equal(batch, rows[carried])
        assert weights.tolist() == [by_row[row] for row in carried.tolist()]
    weights = [batch[2] for batch in plan.batches(rows, 16, carry=plan.weights)]
    assert_array_equal(np.concatenate(weights), plan.weights)


def test_a_finished_pass_starts_again_and_a_broken_one_resumes():
    batches = SMOTE(random_state=0).plan(X, y).batches(X, 250, shuffle=True, random_state=0)
    first, second = list(batches), list(batches)
    assert len(batches) == len(first) == len(second) == 6
    assert not np.array_equal(first[0][0], second[0][0])
    next(iter(batches))
    assert sum(1 for _ in batches) == 5


def test_drop_last_leaves_out_a_short_batch():
    plan = SMOTE(random_state=0).plan(X, y)
    sampler = BalancedBatchSampler(y[:321], 32, drop_last=True)
    assert [len(batch) for batch in sampler] == [32] * 10 == [32] * len(sampler)
    batches = plan.batches(X, 100, shuffle=True, drop_last=True)
    assert [len(labels) for _, labels in batches] == [100] * 13 == [100] * len(batches)


def test_a_label_matrix_gives_batches_that_favour_its_rare_labels():
    labels = tagged(1000)[1]
    rows = np.concatenate(list(BalancedBatchSampler(labels, 50, random_state=0)))
    gains = labels[rows].mean(axis=0) / labels.mean(axis=0)
    assert len(rows) == 1000
    assert gains[3:].min() > 2 > gains[:3].max()
