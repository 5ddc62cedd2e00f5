"""Whether a given split is more than a cut through noise, and which genes follow it only because it was cut."""

from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc

from ..data.selection import Selection
from ..knockoffs.filter import knockoff_filter
from ..preprocess.labels import evenly
from ..preprocess.variable_genes import locally_variable
from .calibration import Calibration
from .gap import discriminant
from .pair import Pair, few_copies, several_copies
from .rates import by_batch, rate_z
from .verdict import pair_key

_DRAWS, _MOST_A_SIDE, _FEW_A_SIDE = 3, 1000, 150
_LEAST_EXPLAINED, _MOST_CHANCE = 0.1, 1e-3  # of the given split, by the components above the noise
_CHANCE_SQUARE, _TIMES_OVER = 20, 1.25  # the largest z squared among thousands of null genes
_PLAIN_AGREEMENT = 0.95
_NORMAL_MEDIAN, _ONE_SIDED = 0.6745, 1.645


@dataclass(frozen=True)
class Support:
    real: bool
    inflation: float = 1.0  # the spread of the knockoffs' scores, which is 1 for labels that counts did not shape
    given: np.ndarray | float = 0.0  # each gene's score in the sampled cells
    redrawn: np.ndarray | float = 0.0  # and on the split as genes and knockoffs draw it

    def upholds(self, z: np.ndarray) -> np.ndarray:
        """A gene fails if redrawing takes both half its score and its significance."""
        return np.sign(z) * self.redrawn >= np.minimum(np.sign(z) * self.given / 2, _ONE_SIDED)


def support_for(
    data: Selection, first: np.ndarray, second: np.ndarray, calibration: Calibration, n_top_genes: int
) -> Support:
    """By the majority of several draws, unless a few cells make it plain. `data` has all genes."""
    rng = np.random.default_rng([calibration.seed, *np.ravel(pair_key(data.cells[first], data.cells[second]))])
    most = int(
        np.clip(min(len(first), len(second)), _FEW_A_SIDE, _MOST_A_SIDE)
    )  # level sides make the split a component
    genes = locally_variable(data, np.append(evenly(first, most), evenly(second, most)), n_top_genes)
    if len(genes) < 2:
        return Support(False)

    def draw(most: int, copies: int) -> tuple[Support, float]:
        pair = Pair.of(data, first, second, most, rng, genes)
        knockoffs = pair.knockoffs(calibration.null_method, copies, rng)
        position = discriminant(signal := pair.signal(knockoffs), pair.side)
        side = position >= np.sort(position)[-np.count_nonzero(pair.side)]
        z = pair.scores(knockoffs, side)
        real = (
            _explains(signal.shape[1], position, pair.side) and knockoff_filter(z, calibration.q, copies).n_markers > 0
        )
        batch = np.zeros(len(data), int)
        batch[pair.cells] = pair.batch
        given, redrawn = (
            rate_z(by_batch(data, pair.cells[own], batch), by_batch(data, pair.cells[~own], batch), pair.library)
            for own in (pair.side, side)
        )
        inflation = max(np.median(np.abs(z[len(genes) :])) / _NORMAL_MEDIAN, 1) if not np.ptp(pair.batch) else 1
        return Support(real, inflation, given, redrawn), (side & pair.side).sum() / pair.side.sum()

    quick, agreement = draw(_FEW_A_SIDE, few_copies(len(genes)))
    if quick.real and agreement >= _PLAIN_AGREEMENT:
        return Support(True)
    draws = [draw(most, several_copies(len(genes)))[0] for _ in range(_DRAWS)]
    if sum(own.real for own in draws) < _DRAWS / 2:
        return Support(_outweighs_independent_genes(Pair.of(data, first, second, most, rng, genes)))
    given, redrawn = np.mean([[own.given, own.redrawn] for own in draws], axis=0)
    inflation = sum(own.inflation for own in draws) / _DRAWS
    return Support(True, inflation, given, redrawn)


def _outweighs_independent_genes(pair: Pair) -> bool:
    """A few strong markers make no component. But independent genes can together explain any split only once over."""
    return bool((pair.z**2 - _CHANCE_SQUARE).clip(0).sum() > _TIMES_OVER * len(pair.side))


def _explains(components: int, position: np.ndarray, side: np.ndarray) -> bool:
    """`position` is the least-squares fit of `side`, so this is the F test of that regression."""
    explained, freedom = min(position.var() / side.var(), 1 - 1e-9), max(len(side) - components - 1, 1)
    chance = fdtrc(components, freedom, explained / (1 - explained) * freedom / components)
    return bool(explained >= _LEAST_EXPLAINED and chance < _MOST_CHANCE)
