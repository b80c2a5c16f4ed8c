"""What one run's costs show of the next run's: their noise, outliers and order."""

from dataclasses import dataclass
from math import log, sqrt

import numpy as np

from schedsim.core.quantities import Floats, Ints

NOISE = 0.1
"""The standard deviation of a measured cost from one run to the next, as a share. Assumed.

Costs that differ less than that from their neighbours show that it is less, down to `_LEAST_NOISE`.
"""
_LEAST_NOISE = 0.03
FEWEST_ITEMS = 16
"""Fewer costs can show neither a structure nor an outlier, and are taken as they are."""
MOST_SHUFFLED = 200_000
_OUTLIERS, _OUTLIER_GAP = 3, 5
"""So many items at most are outliers, if each takes so many times as long as any other."""


@dataclass(frozen=True)
class Sample:
    """What one loop's listed costs show."""

    outliers: Ints
    cleaned: Floats
    """With each outlier at the median of its neighbours."""
    is_unordered: bool
    noise: float

    @classmethod
    def of(cls, values: Floats) -> "Sample":
        outliers = _outliers(values)
        cleaned = values.copy() if outliers.size else values
        for at in outliers:
            cleaned[at] = np.median(values[max(at - 4, 0) : at + 5])
        return cls(outliers, cleaned, not has_structure(cleaned), _noise_of(cleaned))


def has_structure(values: Floats) -> bool:
    """Whether costs have a trend, a period or clusters. About 3% of random orders seem to."""
    if values.size > MOST_SHUFFLED:
        sums = np.add.reduceat(values, np.arange(0, values.size, values.size // 10_000))[:-1]
        return has_structure(sums) or has_structure(values[:10_000])
    if values.min() == values.max():
        return True  # no other order differs
    _, group, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - counts / 2)[group]
    ranks -= ranks.mean()
    power = np.abs(np.fft.rfft(ranks)[1:]) ** 2
    if power.max() > (log(power.size) + 5) * power.mean():  # Fisher's test for a period
        return True
    if abs(ranks[1:] @ ranks[:-1]) * sqrt(ranks.size) > 3 * (ranks @ ranks):
        return True
    # A few long items, side by side or evenly spaced, hardly move the ranks.
    sums = np.add.reduceat(values, np.arange(0, values.size, 1 + values.size // 4000))
    return _correlates(sums, 1) or _correlates(values[:1000], min(values.size // 4, 64))


def _correlates(values: Floats, lags: int) -> bool:
    """Whether, at its best lag, the order has more autocorrelation than each of 100 shuffles."""
    rows = np.tile(values - values.mean(), (101, 1))
    rows[1:] = np.random.default_rng(0).permuted(rows[1:], axis=1)
    products = [np.einsum("ij,ij->i", rows[:, lag:], rows[:, :-lag]) for lag in range(1, lags + 1)]
    own, *others = np.max(products, axis=0)
    return bool(own > max(others))


def _outliers(values: Floats) -> Ints:
    """The few items that are far longer than all the rest, unless they are side by side."""
    longest = np.argpartition(values, -_OUTLIERS - 1)[-_OUTLIERS - 1 :]
    longest = longest[np.argsort(-values[longest])]
    most = min(_OUTLIERS, 1 + values.size // 200)
    gaps = np.flatnonzero(values[longest[:most]] > _OUTLIER_GAP * values[longest[1 : most + 1]])
    found = np.sort(longest[: gaps[0] + 1 if gaps.size else 0])
    return found[:0] if 1 in np.diff(found) or not values[longest[-1]] else found


def _noise_of(values: Floats) -> float:
    """Costs that repeat exactly were typed or rounded, and show nothing."""
    steps = np.abs(np.diff(np.log(values[:MOST_SHUFFLED] + values.max() * 1e-9 + 1e-300)))
    spread = np.median(steps) / 0.6745  # neighbours differ at least as two runs of one item do
    return float(np.clip(spread, _LEAST_NOISE, NOISE)) if spread else NOISE
