"""The best cut of sorted columns, compiled. `gpuimb.backend.stumps` has the plain form.

Each kernel returns the cut's column and position, and its lead in purity over the next best.
"""

from cpu_fallback.jit_options import inlined, kernel
from cpu_fallback.question import Array

_RUN = 32  # a column's last run is shorter, and is always searched


@inlined
def _purity(left: float, signed_left: float, total: float, signed_total: float) -> float:
    """Twice the purity, less a constant."""
    right, signed_right = total - left, signed_total - signed_left
    above = signed_left * signed_left * right + signed_right * signed_right * left
    return above / (left * right) if left > 0 and right > 0 else signed_total**2 / total


@kernel
def best_cut_of_two(
    order: Array, can_cut: Array, signed: Array, total: float, signed_total: float
) -> tuple[int, int, float]:
    """`signed` is each row's weight, negated for one class.

    Purity is convex in the two classes' weights on the left. So within a run of rows it is at most
    what it is with neither, either or both classes' rows moved left, and most runs are only summed.
    """
    best, second, column, position = -1.0, -1.0, -1, -1
    for j in range(len(order)):
        left, signed_left, at_start = 0.0, 0.0, -1.0
        for start in range(0, can_cut.shape[1], _RUN):
            allowed = can_cut[j, start : start + _RUN]
            rows = order[j, start : start + _RUN]
            run, signed_run = 0.0, 0.0
            if len(allowed) == _RUN:  # a known length is unrolled, and pairs shorten the chain
                for i in range(0, _RUN, 2):
                    one, other = signed[rows[i]], signed[rows[i + 1]]
                    run += abs(one) + abs(other)
                    signed_run += one + other
            plus, minus = (run + signed_run) / 2, (run - signed_run) / 2
            at_end = _purity(left + run, signed_left + signed_run, total, signed_total)
            with_plus = _purity(left + plus, signed_left + plus, total, signed_total)
            with_minus = _purity(left + minus, signed_left - minus, total, signed_total)
            if len(allowed) < _RUN or max(at_start, at_end, with_plus, with_minus) > second:
                here, signed_here = left, signed_left
                for i in range(len(allowed)):
                    here += abs(signed[rows[i]])
                    signed_here += signed[rows[i]]
                    if allowed[i]:
                        purity = _purity(here, signed_here, total, signed_total)
                        if purity > best:
                            best, second, column, position = purity, best, j, start + i
                        elif purity > second:
                            second = purity
            left, signed_left, at_start = left + run, signed_left + signed_run, at_end
    return column, position, (best - second) / 2


@kernel
def best_cut(
    order: Array, can_cut: Array, codes: Array, weights: Array, totals: Array, sums: Array
) -> tuple[int, int, float]:
    """`totals` is each class's weight, and `sums` is scratch of that length."""
    best, second, column, position = -1.0, -1.0, -1, -1
    for j in range(len(order)):
        rows, allowed = order[j], can_cut[j]
        for code in range(len(sums)):
            sums[code] = 0.0
        for i in range(len(allowed)):
            sums[codes[rows[i]]] += weights[rows[i]]
            if not allowed[i]:
                continue
            left, right, left_squares, right_squares = 0.0, 0.0, 0.0, 0.0
            for code in range(len(sums)):
                rest = max(totals[code] - sums[code], 0.0)
                left += sums[code]
                right += rest
                left_squares += sums[code] * sums[code]
                right_squares += rest * rest
            purity = left_squares / left + right_squares / max(right, 1e-300)
            if purity > best:
                best, second, column, position = purity, best, j, i
            elif purity > second:
                second = purity
    return column, position, best - second
