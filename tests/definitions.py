"""Slow, obvious float64 versions of the methods, written apart from the product's."""

from collections import Counter

import numpy as np


def squared_distances(first, second):
    first, second = np.asarray(first, np.float64), np.asarray(second, np.float64)
    table = np.zeros((len(first), len(second)))
    for column in range(first.shape[1]):
        table += (first[:, column, None] - second[:, column]) ** 2
    return table


def ranked(table, queries, references, k, *, keep_self=False, sign=1):
    """Each query's first k references by (distance, row), from the table over all rows."""
    lists = []
    for query in queries:
        rows = references if keep_self else references[references != query]
        lists.append(rows[np.lexsort((rows, sign * table[query, rows]))[:k]])
    return np.array(lists)


def neighbours(X, k):
    rows = np.arange(len(X))
    return ranked(squared_distances(X, X), rows, rows, k)


def vote(labels):
    counts = Counter(labels.tolist())
    return min(counts, key=lambda label: (-counts[label], label))


def by_class(y, keep):
    return np.concatenate([np.flatnonzero((y == label) & keep) for label in np.unique(y)])


def tomek_kept(X, y, targeted, ties="first"):
    table = squared_distances(X, X)
    np.fill_diagonal(table, np.inf)
    nearest = table == table.min(axis=1, keepdims=True)
    if ties == "first":
        nearest = table.argmin(axis=1)[:, None] == np.arange(len(X))
    linked = (nearest & nearest.T & (y[:, None] != y)).any(axis=1)
    return np.flatnonzero(~(linked & np.isin(y, targeted)))


def edited_kept(X, y, targeted, k, kind):
    around = y[neighbours(X, k)]
    if kind == "all":
        agrees = (around == y[:, None]).all(axis=1)
    else:
        agrees = np.array([vote(labels) for labels in around]) == y
    return by_class(y, agrees | ~np.isin(y, targeted))


def condensed_kept(X, y, seed, k, n_seeds, *, grow):
    """CNN, or without `grow` the first step of one-sided selection."""
    table, rng = squared_distances(X, X), np.random.RandomState(seed)
    minority, kept = np.bincount(y).argmin(), []
    for label in np.unique(y):
        rows = np.flatnonzero(y == label)
        if label == minority:
            kept += list(rows)
            continue
        seeds = list(rows[rng.randint(0, len(rows), n_seeds)])
        store = list(seeds)
        for row in rows[~np.isin(rows, seeds)]:
            voters = np.array([*np.flatnonzero(y == minority), *(store if grow else seeds)])
            if vote(y[ranked(table, [row], voters, k)[0]]) != label:
                store.append(row)
        kept += store
    return np.array(kept)


def largest_remainder(weights, total):
    exact = [total * weight / sum(weights) for weight in weights]
    shares = [int(value) for value in exact]
    order = sorted(range(len(shares)), key=lambda i: (round(shares[i] - exact[i], 9), i))
    for i in order[: total - sum(shares)]:
        shares[i] += 1
    return shares
