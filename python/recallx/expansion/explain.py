"""The genes behind each cell's score."""

import os
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ..compute.rows import Rows
from ..compute.threads import running
from ..data.sources import find_counts
from ..errors import check_whole
from ..io.matrices import opened
from .loading import load_model
from .matching import Match
from .model import ExpansionModel
from .predict import PROBABILITY, predicted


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
    with running(n_jobs, verbose), opened(data) as adata:
        counts = find_counts(adata, layer)
        match = Match(counts.var, model, species)
        probability, record = predicted(counts, match, cells, min_overlap)
        scored, alignment, coverage = np.isfinite(probability), match.alignment, match.coverage

        def explain(block: sp.csr_array, rows: slice) -> tuple[np.ndarray, ...]:
            block = block[scored[rows]]
            library = Rows.of(block).totals() / coverage
            offsets = steps.offsets(alignment.apply(block), library).matrix(len(steps.genes))
            inputs = (offsets.toarray() + steps.zero_row).astype(np.float32, copy=False)
            return _strongest(model.scorer.contributions(inputs, steps.average_row), n_genes)

        genes, effects = np.full((len(scored), n_genes), -1), np.full((len(scored), n_genes + 1), np.nan)
        for rows, (places, values) in counts.map_blocks(explain, "Explaining scores"):
            genes[rows][scored[rows]], effects[rows][scored[rows]] = places, model.calibration[0] * values
    codes, symbols = pd.factorize(np.array(model.symbols_at(np.arange(len(steps.genes))), object))
    columns: dict[str, Any] = {PROBABILITY: probability}
    for rank in range(n_genes):
        named = np.where(abs(effects[:, rank]) > 0, codes[genes[:, rank]], -1)
        columns[f"gene_{rank + 1}"] = pd.Categorical.from_codes(named, symbols).remove_unused_categories()
        columns[f"effect_{rank + 1}"] = effects[:, rank]
    table = pd.DataFrame(columns | {"other_effects": effects[:, -1]}, counts.cells)
    table.attrs = record
    return table


def _strongest(effects: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's strongest genes, and their effects followed by the sum of the rest."""
    sizes = -abs(effects)
    genes = np.sort(np.argpartition(sizes, count - 1, axis=1)[:, :count], axis=1)
    genes = np.take_along_axis(genes, np.argsort(np.take_along_axis(sizes, genes, 1), axis=1, kind="stable"), 1)
    own = np.take_along_axis(effects, genes, 1).astype(float)
    return genes, np.column_stack([own, effects.sum(1, dtype=float) - own.sum(1)])
