"""Each stage against Seurat: live on simulated counts, and from its stored values on real cells."""

from types import SimpleNamespace

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp
from numpy.testing import assert_allclose

import recallx
from recallx.data.selection import SomeCells
from recallx.data.sources import find_counts
from recallx.knockoffs.filter import knockoff_filter
from recallx.knockoffs.rank_sum import evidence, rank_sum_z
from recallx.preprocess.communities import join_singletons, partitioner
from recallx.preprocess.neighbours import nearest, shared_neighbours
from recallx.preprocess.normalize import log_normalize, scale
from recallx.preprocess.pca import pca
from recallx.preprocess.ranks import rank_genes
from recallx.preprocess.variable_genes import count_totals, summing, variability

LIVE = """
o <- SimulateCounts(500, 1200, groups = 5, programmes = 5, programme_sd = 0.6, seed = 4)
o <- FindVariableFeatures(NormalizeData(o, verbose = FALSE), nfeatures = 400, verbose = FALSE)
o <- RunPCA(ScaleData(o, verbose = FALSE), verbose = FALSE)
o <- FindClusters(FindNeighbors(o, dims = 1:10, nn.method = "rann", verbose = FALSE), verbose = FALSE)
scaled <- GetAssayData(o[["RNA"]], "scale.data")
markers <- suppressMessages(FindMarkers(o, 0, 1, logfc.threshold = 0, min.pct = 0, verbose = FALSE))
list(
  lognorm = as.matrix(GetAssayData(o[["RNA"]], "data")[, 1:5]), vst = HVFInfo(o)$variance.standardized,
  top = match(rownames(scaled), rownames(o)) - 1L, scaled = scaled[, 1:5], pca = Embeddings(o)[, 1:10],
  stdev = Stdev(o)[1:10], knn = RANN::nn2(Embeddings(o)[, 1:10], k = 20)$nn.idx - 1L, snn = as.matrix(o$RNA_snn),
  labels = as.integer(Idents(o)) - 1L, p = markers[rownames(o), "p_val"]
)
"""


def read(shared, name):
    path = shared / "reference" / "seurat" / f"{name}.gz"
    return (
        sp.csc_array(scipy.io.mmread(path, spmatrix=False).T, dtype=np.float32) if ".mtx" in name else pd.read_csv(path)
    )


def stored(shared):
    def values(name):
        return read(shared, f"{name}.csv").iloc[:, 1:].to_numpy()

    genes, snn = pd.Index(read(shared, "genes.csv")["gene"]), read(shared, "snn.csv")
    return SimpleNamespace(
        counts=read(shared, "counts.mtx"),
        lognorm=values("lognorm_first5"),
        vst=read(shared, "vst.csv")["variance.standardized"],
        top=genes.get_indexer(read(shared, "scaled_first5.csv")["gene"]),
        scaled=values("scaled_first5"),
        pca=values("pca_embeddings"),
        stdev=values("pca_stdev")[:, 0],
        knn=read(shared, "knn.csv").to_numpy(),
        snn=sp.coo_array((snn["weight"], (snn["i"], snn["j"]))).toarray(),
        labels=values("louvain")[:, 0],
        p=read(shared, "wilcox_0_vs_1.csv").set_index("gene")["p_val"][genes].to_numpy(),
    )


@pytest.fixture(scope="module", params=["live", "stored"])
def seurat(request):
    if request.param == "stored":
        stages = stored(request.getfixturevalue("shared"))
    else:
        stages = SimpleNamespace(**request.getfixturevalue("r")(LIVE))
        simulated = recallx.simulate_counts(500, 1200, groups=5, programmes=5, programme_sd=0.6, seed=4)
        stages.counts = sp.csc_array(simulated.X, dtype=np.float32)
    stages.expression = log_normalize(stages.counts, stages.counts.sum(1, dtype=float))
    np.fill_diagonal(stages.snn, 0)
    return stages


def test_normalisation(seurat):
    assert_allclose(seurat.expression[:5].toarray().T, seurat.lognorm, atol=1e-6)


def test_variable_gene_scores(seurat):
    counts = find_counts(ad.AnnData(seurat.counts))
    sums = summing(SomeCells(counts, np.ones(len(counts.cells), bool)))
    assert_allclose(variability(sums, count_totals(sums, *counts.matrix.shape)), seurat.vst, rtol=5e-3)


def test_scaling(seurat):
    assert_allclose(scale(seurat.expression[:, seurat.top]).toarray()[:5].T, seurat.scaled, atol=1e-5)


def test_pca(seurat):
    components = pca(scale(seurat.expression[:, seurat.top]), 10)
    assert_allclose(np.sqrt(components.variance), seurat.stdev, rtol=1e-5)
    assert_allclose(components.scores * np.sign((components.scores * seurat.pca).sum(0)), seurat.pca, atol=0.01)


def test_neighbours(seurat):
    assert (np.sort(nearest(seurat.pca, 20)) == np.sort(seurat.knn)).all()


def test_shared_neighbours(seurat):
    assert_allclose(shared_neighbours(np.ascontiguousarray(seurat.knn, np.int32)).toarray(), seurat.snn, atol=1e-7)


@pytest.mark.parametrize("algorithm", ["louvain", "leiden"])
def test_modularity_is_within_half_a_percent(seurat, algorithm):
    def modularity(labels):
        degree, total = seurat.snn.sum(1), seurat.snn.sum()
        return ((seurat.snn - 0.8 * np.outer(degree, degree) / total) * (labels[:, None] == labels)).sum() / total

    for seed in range(5):
        found = partitioner(None, sp.csr_array(seurat.snn.astype(np.float32)), algorithm, np.random.default_rng(seed))(
            0.8
        )
        assert modularity(found) >= 0.995 * modularity(seurat.labels)


def test_rank_sum_p_values(seurat):
    z = rank_sum_z(rank_genes(seurat.expression), seurat.labels, np.array([[0, 1]]))[0]
    assert_allclose(evidence(z), -np.log10(np.nan_to_num(seurat.p, nan=1)), atol=1e-4)


def test_singletons_join_as_in_seurat(shared):
    labels = read(shared, "singletons_res25.csv")
    joined = join_singletons(labels["before"].to_numpy(), sp.csr_array(stored(shared).snn))
    assert (joined == labels["after"]).all()


def test_w_and_thresholds_match_recall(shared):
    counts, pairs = read(shared, "augmented_counts.mtx"), read(shared, "knockoff_pairs.csv")
    ranked = rank_genes(log_normalize(counts, counts.sum(1, dtype=float)))
    z = rank_sum_z(ranked, read(shared, "augmented_labels.csv")["cluster"].to_numpy(), pairs.iloc[:, :2].to_numpy())
    tests = [knockoff_filter(row, 0.05) for row in z]
    assert_allclose([test.w for test in tests], read(shared, "knockoff_W.csv").iloc[:, 1:].T, atol=2e-4)
    assert_allclose([test.threshold for test in tests], pairs["threshold"], atol=2e-4)
    assert [test.n_markers for test in tests] == list(pairs["n_selected"])
