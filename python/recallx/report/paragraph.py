"""The methods of stored results, in words."""

from typing import Any

import numpy as np

from ..clustering.result import ClusterResult
from ..expansion.predict import PREDICTION
from ..io.matrices import opened
from ..progress import counted

_NULLS = {
    "ZIP": "zero-inflated Poisson", "NB": "negative binomial", "Poisson": "Poisson",
    "ZIP-copula": "zero-inflated Poisson Gaussian copula", "NB-copula": "negative binomial Gaussian copula",
}  # fmt: skip
_ALGORITHMS = {"louvain": "the Louvain algorithm", "leiden": "the Leiden algorithm", "kmeans": "k-means"}
_RECALL = (
    "DenAdel A, et al. (2025). Artificial variables help to avoid over-clustering in single-cell RNA-sequencing. "
    "The American Journal of Human Genetics."
)
_KNOCKOFFS = (
    "Barber RF, Candès EJ (2015). Controlling the false discovery rate via knockoffs. The Annals of Statistics."
)
_COUNT_SPLITTING = (
    "Neufeld A, et al. (2022). Inference after latent variable estimation for single-cell RNA sequencing data. "
    "Biostatistics."
)
_SCXPAND = (
    "Shorer O, Amit R, Yizhak K (2025). scXpand: Pan-cancer detection of T-cell clonal expansion from single-cell RNA "
    "sequencing without paired single-cell TCR sequencing. bioRxiv, doi:10.1101/2025.09.14.676069."
)
_SOFTWARE = (
    "The recallx developers. recallx: calibrated clustering and T-cell clonal expansion for single-cell RNA-seq."
)


def methods_paragraph(result: Any, *, key: str = "recall_clusters") -> str:
    """A paragraph for a paper, with the version, the settings and the references. `result` may also be an AnnData or
    a file that stores one under `key`. Its predicted expansion, if any, is then described too.

    Examples
    --------
    >>> import recallx
    >>> result = recallx.find_clusters(recallx.simulate_counts(300), verbose=False)
    >>> recallx.methods_paragraph(result).startswith("Cells were clustered with recallx")
    True
    """
    if isinstance(result, ClusterResult):
        parts = [_of_clustering(result)]
    else:
        with opened(result) as adata:
            parts = [_of_prediction(adata.uns[PREDICTION])] if PREDICTION in adata.uns else []
            if key in adata.obs.columns or not parts:
                parts.insert(0, _of_clustering(ClusterResult.from_anndata(adata, key)))
    texts, references = zip(*parts, strict=True)
    return "\n\n".join([" ".join(texts), *(reference for own in references for reference in own), _SOFTWARE])


def _of_prediction(record: dict[str, Any]) -> tuple[str, tuple[str, ...]]:
    version = f" {record['version']}" if "version" in record else ""
    text = (
        f"Clonal expansion of {counted(record['scored'], 'T cell')} was predicted from expression alone, following "
        f'scXpand (Shorer et al. 2025), by the model "{record["model"]}" in recallx{version}.'
    )
    return text, (_SCXPAND,)


def _of_clustering(result: ClusterResult) -> tuple[str, tuple[str, ...]]:
    settings, table = result.settings, result.clusters
    strategy, q, null = settings["strategy"], settings["q"], _NULLS[settings["null_method"]]

    def named(*parts: str) -> str:
        return " and ".join(f'"{name}"' for part in parts for name in np.atleast_1d(settings.get(part, [])))

    space = f"{np.size(settings['dims'])} principal components" if "dims" in settings else "principal components"
    space = f"the embedding {embedding}" if (embedding := named("use_rep", "reduction")) else space
    level = f"k = {settings['k']}" if "k" in settings else f"resolution {settings.get('resolution', 0):.3g}"
    proposed = f"{_ALGORITHMS[settings['algorithm']]} on {space}"
    knockoffs = (
        f"the knockoff filter (Barber and Candès 2015) selected marker genes against {null} knockoffs at a false "
        f"discovery rate of {q:g}, following the recall method (DenAdel et al. 2025)"
    )
    discrete = "" if settings.get("keep_gradients") else ", and a density gap or a graph bottleneck lay between them"
    software = f"recallx {settings['version']}" + (f" on {settings['libraries']}" if "libraries" in settings else "")
    sentences = [f"Cells were clustered with {software}, from raw counts (seed {settings['seed']})."]
    sentences += {
        "merge": [
            f"Clusters were proposed by {proposed} ({level}).",
            f"Neighbouring clusters were kept apart as types only if {knockoffs}{discrete}.",
        ],
        "check": [
            f"The clusters in {named('groupby', 'group.by')} were tested in neighbouring pairs.",
            f"A pair was kept apart only if {knockoffs}{discrete}; otherwise it was merged.",
        ],
        "resolution": [
            f"Genes and their knockoffs were clustered together by {proposed}, ever more coarsely until, for every "
            f"pair of clusters, {knockoffs} (final {level})."
        ],
        "countsplit": [
            f"Counts were split into two halves that are independent under a {null} model (Neufeld et al. 2022). One "
            f"was clustered by {proposed}, ever more coarsely until in the other every pair of clusters differed in "
            f"a gene by a Wilcoxon rank-sum test, at a Bonferroni-adjusted p-value of {q:g} (final {level})."
        ],
    }[strategy]
    if states := np.count_nonzero(table["level"] == "state"):
        sentences.append(
            "Each type was clustered again on its own variable genes, into states that passed the same filter."
        )
    if nuisance := named("batch_key", "batch", "covariates"):
        sentences.append(f"The effects of {nuisance} were allowed for in the components and in the knockoffs' tests.")
    types = table[table["level"] == "type"]
    found = f"This gave {counted(len(types), 'cluster')} of {counted(types['n_cells'].sum(), 'cell')}"
    sentences.append(f"{found}, with {counted(states, 'state')} within them." if states else f"{found}.")
    return " ".join(sentences), (_COUNT_SPLITTING if strategy == "countsplit" else _KNOCKOFFS, _RECALL)
