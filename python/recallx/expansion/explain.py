"""The genes behind each cell's score."""

import os
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ..compute.rows import Rows
from ..compute.threads import kernel, running, spans
from ..data.sources import find_counts
from ..errors import check_whole
from ..io.matrices import opened
from .loading import load_model
from .matching import Match
from .model import ExpansionModel
from .predict import PROBABILITY, predicted

_CACHED_VALUES, _FEWEST_CELLS = 2**18, 16  # cells are made dense a few at a time


def explain_expansion(
    data: Any,
    model: str | os.PathLike | ExpansionModel = "gene_sets",
    *,
    n_genes: int = 5,
    cells: Any = None,
    min_overlap: float = 0.5,
    species: str = "human",
    layer: str | None = None,
    n_jobs: int | None = None,
    verbose: bool = True,
) -> pd.DataFrame:
    """The genes that move each cell's score most, from the model's own arithmetic.

    A gene's effect is what it adds to the cell's log-odds, beside the average training cell. So a gene can count by
    being absent. The effects of all genes add up to the difference between the two.

    Parameters
    ----------
    n_genes
        The number of genes for each cell.
    data, model, cells, min_overlap, species, layer, n_jobs, verbose
        As in `predict_expansion`.

    Returns
    -------
    A table by cell of `expansion_probability`, then `gene_1`, `effect_1`, `gene_2` and so on, strongest first, and
    `other_effects`, the sum over the remaining genes. All are missing for cells that were not scored.

    Examples
    --------
    >>> import recallx
    >>> explain_expansion(recallx.simulate_t_cells(200), n_genes=1, verbose=False).columns.tolist()
    ['expansion_probability', 'gene_1', 'effect_1', 'other_effects']
    """
    check_whole("n_genes", n_genes, 1)
    model = load_model(model, verbose=verbose)
    steps, n_genes = model.data_format, min(n_genes, len(model.data_format.genes))
    at_once = max(_CACHED_VALUES // len(steps.genes), _FEWEST_CELLS)
    with running(n_jobs, verbose), opened(data) as adata:
        counts = find_counts(adata, layer)
        match = Match(counts.var, model, species)
        probability, record = predicted(counts, match, cells, min_overlap)
        scored, alignment, coverage = np.isfinite(probability), match.alignment, match.coverage

        def strongest(offsets: sp.csr_array) -> tuple[np.ndarray, np.ndarray]:
            inputs = offsets.toarray()
            inputs += steps.zero_row
            return _strongest(
                model.scorer.contributions(inputs.astype(np.float32, copy=False), steps.average_row), n_genes
            )

        def explain(block: sp.csr_array, rows: slice) -> tuple[np.ndarray, ...]:
            block = block[scored[rows]]
            library = Rows.of(block).totals() / coverage
            offsets = steps.offsets(alignment.apply(block), library).matrix(len(steps.genes))
            found = [strongest(offsets[few]) for few in spans(max(offsets.shape[0], 1), at_once)]
            return tuple(map(np.concatenate, zip(*found, strict=True)))

        genes, effects = np.full((len(scored), n_genes), -1), np.full((len(scored), n_genes + 1), np.nan)
        for rows, (places, values) in counts.map_blocks(explain, "Explaining scores"):
            genes[rows][scored[rows]], effects[rows][scored[rows]] = places, model.calibration[0] * values
    codes, symbols = pd.factorize(np.array(model.symbols_at(np.arange(len(steps.genes))), object))
    columns: list[Any] = [probability]
    for rank in range(n_genes):
        named = np.where(abs(effects[:, rank]) > 0, codes[genes[:, rank]], -1)
        columns += [pd.Categorical.from_codes(named, symbols).remove_unused_categories(), effects[:, rank]]
    names = [PROBABILITY, *explanation_columns(n_genes)]
    table = pd.DataFrame(dict(zip(names, [*columns, effects[:, -1]], strict=True)), counts.cells)
    table.attrs = record
    return table


def explanation_columns(n_genes: int) -> list[str]:
    return [f"{part}_{rank + 1}" for rank in range(n_genes) for part in ("gene", "effect")] + ["other_effects"]


@kernel
def _strongest(effects: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's strongest genes, and their effects followed by the sum of the rest. Ties go to the earlier gene."""
    genes, strongest = np.zeros((len(effects), count), np.int64), np.zeros((len(effects), count + 1))
    for cell, row in enumerate(effects):
        own, total, weakest = strongest[cell], 0.0, 0.0
        for gene, effect in enumerate(row):
            total += effect
            if abs(effect) > weakest:
                rank = count - 1
                while rank and abs(effect) > abs(own[rank - 1]):
                    own[rank], genes[cell, rank] = own[rank - 1], genes[cell, rank - 1]
                    rank -= 1
                own[rank], genes[cell, rank] = effect, gene
                weakest = abs(own[count - 1])
        own[count] = total - own[:count].sum()
    return genes, strongest
