"""A loop's costs along its range, from the times of its stretches or of its threads' shares."""

from math import prod

import numpy as np

from schedsim.core.arithmetic import even_split, pieces
from schedsim.core.quantities import Floats
from schedsim.measure.recorder.reading import Example

STAND_IN_TRIPS = 960
"""For a loop whose own are unknown. Most counts of threads divide it."""

_IDLE_NS = 5_000
"""A thread with no iterations takes less than this, from a cold start."""
NOISE_NS = 3_000
"""Differences among shorter bins are taken to be noise."""


def from_bins(example: Example) -> Floats:
    """Costs along the range, from those of runs of iterations or of tiles."""
    if example.bins.max() < NOISE_NS or not example.trips:
        return np.ones(1)
    edges = np.minimum(np.arange(example.bins.size + 1) * example.width, example.trips)
    if example.range:
        edges = _items_before(edges, example.range, example.tile)
    items = int(edges[-1])
    return resampled(example.bins, items if items <= 1024 else example.bins.size, edges)


def from_turns(example: Example) -> Floats:
    """Costs along a range whose chunks were dealt out in turn: each has its thread's mean."""
    chunks = pieces(example.trips, example.chunk)
    if chunks > 1024 or example.bins.max() < NOISE_NS:
        return np.ones(1)
    edges = np.minimum(np.arange(chunks + 1) * example.chunk, example.trips)
    sizes, thread = np.diff(edges), np.arange(chunks) % example.bins.size
    times = example.bins[thread] * sizes / np.bincount(thread, sizes)[thread]
    return resampled(times, chunks, edges)


def _items_before(tiles: np.ndarray, extents: tuple[int, ...], tile: tuple[int, ...]) -> Floats:
    """How many items lie in the first so many tiles, of which those at an edge are smaller."""
    before, across = np.zeros(tiles.size), np.ones(tiles.size)
    for at, (size, step) in enumerate(zip(extents, tile, strict=True)):
        index, tiles = np.divmod(tiles, prod(map(pieces, extents[at + 1 :], tile[at + 1 :])))
        start = np.minimum(index * step, size)
        before += across * start * prod(extents[at + 1 :])
        across *= np.minimum(step, size - start)
    return before


def from_blocks(blocks: Floats, fewer: Floats) -> tuple[int, Floats]:
    """The trips and the costs of a static loop, from the shares of a large and a small team."""
    if blocks.max() < NOISE_NS:
        return STAND_IN_TRIPS, np.ones(1)
    candidates = [resampled(blocks, STAND_IN_TRIPS)]
    if (few := _few_items(blocks)) is not None:
        candidates.insert(0, few)
    costs = candidates[0]
    if 1 < fewer.size < blocks.size and fewer.max() >= NOISE_NS:
        wanted = fewer / fewer.sum()
        costs = min(candidates, key=lambda c: abs(_shares(c, fewer.size) - wanted).sum().round(1))
        # The small team's shares are free of what each further thread costs, but not of a
        # difference between its cores.
        if blocks.sum() > 1.5 * fewer.sum():
            factors = wanted / np.maximum(_shares(costs, fewer.size), 1e-9)
            costs = costs * np.repeat(factors, np.diff(even_split(costs.size, fewer.size)))
    return costs.size, costs if costs.size < STAND_IN_TRIPS else resampled(costs, blocks.size)


def _few_items(blocks: Floats) -> Floats | None:
    """The items' costs, if the last threads had none, or the first had one more than the rest."""
    busy = np.flatnonzero(blocks >= min(_IDLE_NS, blocks.max() / 10))[-1] + 1
    if busy < blocks.size:
        return blocks[:busy]
    if blocks.size < 8:
        return None

    def spread(trips: int) -> float:
        each = blocks / np.diff(even_split(trips, blocks.size))
        return float(np.mean(abs(each / np.median(each) - 1)))

    trips = min(range(blocks.size, 8 * blocks.size), key=spread)
    if spread(trips) > min(0.12, spread(blocks.size) / 2) or trips % blocks.size == 0:
        return None
    counts = np.diff(even_split(trips, blocks.size))
    return np.repeat(blocks / counts, counts)


def is_periodic(blocks: Floats) -> bool:
    """Whether of every 2, 4 or 8 threads, one always has over twice the work of a certain other."""
    rows = (blocks.reshape(-1, n) for n in (2, 4, 8) if blocks.size % n == 0 < blocks.size // n - 1)
    return any(each.min(0).max() > 2 * each.max(0).min() + _IDLE_NS for each in rows)


def _shares(costs: Floats, threads: int) -> Floats:
    """Of the work, under a static schedule."""
    before = np.append(0, costs.cumsum())
    shares: Floats = np.diff(before[even_split(costs.size, threads)]) / before[-1]
    return shares


def resampled(times: Floats, count: int, edges: np.ndarray | None = None) -> Floats:
    """The times of `count` equal stretches, from those of the stretches between `edges`."""
    edges = np.arange(times.size + 1) if edges is None else edges
    before = np.interp(np.linspace(0, edges[-1], count + 1), edges, np.append(0, times.cumsum()))
    steps: Floats = np.diff(before).clip(0)
    return steps
