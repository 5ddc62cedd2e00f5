"""The verdict on a pair of clusters: distinct, gradient, noise or confounded."""

import zlib
from dataclasses import dataclass, field

import numpy as np

from ..data.selection import Selection
from ..knockoffs.filter import Filtered
from ..preprocess.profiles import Profiles
from .calibration import Calibration
from .gap import Gap, measure_gap
from .lineage import other_lineages
from .pair import Pair, balanced, few_copies, several_copies

LEAST_TESTED = 10
# Cells a side. Most pairs pass with few, and only one that fails goes on to more.
_FEWEST, _FEW, _MANY, _MOST = 30, 100, 500, 1000
_FIRST_VALUES = 10_000  # non-zeros a side. Deep cells say more each.

type Fingerprint = tuple[int, int]


def fingerprint(cells: np.ndarray) -> Fingerprint:
    """Names a group by its cells. It also seeds the group's random numbers, which so ignore the order of work."""
    return len(cells), zlib.crc32(cells.astype(np.uint32).tobytes())


def pair_key(first: np.ndarray, second: np.ndarray) -> tuple[Fingerprint, ...]:
    return tuple(sorted([fingerprint(first), fingerprint(second)]))


@dataclass(frozen=True)
class Comparison:
    groups: tuple[np.ndarray, np.ndarray]  # of the object's cells
    genes: np.ndarray  # of the object's genes
    markers: Filtered
    verdict: str
    gap: Gap = field(default_factory=Gap)
    link: float = np.nan
    confounded: bool = False


def compare(
    data: Selection,
    groups: tuple[np.ndarray, np.ndarray],
    link: float,
    gap: Gap | None,
    calibration: Calibration,
    *,
    as_types: bool,
) -> Comparison:
    """Judge two groups of `data`, whose `gap` in an embedding may be known.

    As types, groups that show none there get a second look in their own components. As states, they need none.
    """
    cells = data.cells[groups[0]], data.cells[groups[1]]
    rng = np.random.default_rng([calibration.seed, *np.ravel(pair_key(*cells))])
    if as_types and (gap is None or not gap.is_discrete(link)):
        own, confounded = own_gap(data, groups, rng)
        # Within a confounded pair, counts cannot tell batch from biology. The other clusters can, through alignment.
        gap = own if gap is None or (own.is_open and not confounded) else gap
    assert gap is not None
    discrete = as_types and gap.is_discrete(link)
    markers, confounded = _knockoff_test(data, groups, calibration, rng, thorough=discrete)
    if not markers.n_markers:
        verdict = "noise"
    elif not confounded:
        verdict = "distinct" if discrete else "gradient"
    elif as_types and other_lineages((both := Profiles.of(data, groups))[:1], both[1:]):
        verdict = "confounded"
    else:  # the markers of a confounded pair with no gap left after alignment are those of its batches
        verdict = "distinct" if discrete else "noise"
    return Comparison(cells, data.genes, markers, verdict, gap, link, confounded)


def own_gap(data: Selection, groups: tuple[np.ndarray, np.ndarray], rng: np.random.Generator) -> tuple[Gap, bool]:
    """At one depth, in the pair's own components. Also says whether the groups lie in different batches."""
    pair = Pair.of(data, *groups, _MOST, rng)
    return measure_gap(pair.components(), pair.side, pair.weights), pair.confounded


def _knockoff_test(
    data: Selection,
    groups: tuple[np.ndarray, np.ndarray],
    calibration: Calibration,
    rng: np.random.Generator,
    thorough: bool,
) -> tuple[Filtered, bool]:
    """The first test that finds markers, or the last, and whether the groups lie in different batches."""
    largest, tried, genes = max(map(len, groups)), [], len(data.genes)
    fewest = min(max(_FIRST_VALUES // (1 + thorough) * len(data) // (data.counts.nnz + 1), _FEWEST), _FEW)
    efforts = [(most, few_copies(genes)) for most in (fewest, min(3 * fewest, _MANY), _MANY)]
    for most, copies in efforts + [(_MOST, several_copies(genes))] * thorough:
        if (effort := (min(balanced(most, *groups), largest), copies)) in tried:
            continue
        tried.append(effort)
        pair = Pair.of(data, *groups, effort[0], rng)
        markers = pair.knockoff_test(calibration.null_method, calibration.q, copies, rng)
        if markers.n_markers:
            break
    return markers, pair.confounded
