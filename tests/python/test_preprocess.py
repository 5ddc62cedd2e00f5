import random

import igraph
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.spatial import KDTree

from recallx.compute.sparse import by_cell, side_by_side, times, transposed_times
from recallx.compute.threads import using_threads
from recallx.preprocess.communities import Louvain
from recallx.preprocess.labels import indicators
from recallx.preprocess.neighbours import nearest, shared_neighbours
from recallx.preprocess.normalize import regress_out
from recallx.preprocess.pca import count_above_noise, pca
from recallx.preprocess.thinning import matching_depths, thin
from recallx.preprocess.variable_genes import loess


@pytest.mark.parametrize("shape", [(12, 300), (300, 12), (400, 500), (3000, 600)])
def test_pca_after_regression_matches_a_dense_svd(shape):
    rng = np.random.default_rng(0)
    values = rng.poisson(np.exp(rng.normal(size=(shape[0], 5)) @ rng.normal(0, 0.3, (5, shape[1])))).astype(np.float32)
    design = indicators(np.arange(shape[0]) % 3)
    left, singular, right = np.linalg.svd(values - design @ np.linalg.lstsq(design, values)[0])
    found = pca(regress_out(sp.csc_array(values), design), 5)
    signs = np.sign((found.axes * right[:5].T).sum(0))
    assert_allclose(found.variance * (shape[0] - 1), singular[:5] ** 2, rtol=1e-4)
    assert_allclose(found.axes * signs, right[:5].T, atol=2e-3)
    assert_allclose(found.scores * signs / singular[:5], left[:, :5], atol=2e-3)


@pytest.mark.parametrize("columns", [1, 16, 37])
def test_sparse_operations_match_scipy(columns):
    rng = np.random.default_rng(0)
    matrix = sp.csc_array(rng.poisson(2, (3000, 900)).astype(np.float32))
    by_cells, by_genes = rng.random((3000, columns)), rng.random((900, columns))
    with using_threads(2):
        assert_allclose(times(matrix, by_genes), matrix @ by_genes, rtol=1e-4)
        assert_allclose(transposed_times(matrix, by_cells), matrix.T @ by_cells, rtol=1e-4)
        assert (by_cell(matrix) != matrix).nnz == 0
        assert (side_by_side([matrix[:, :columns], matrix[:, :0], matrix[:, columns:]]) != matrix).nnz == 0


@pytest.mark.parametrize("planted", [0, 3])
def test_noise_edge_counts_planted_components_with_unequal_variances(planted):
    rng = np.random.default_rng(1)
    values = rng.normal(0, rng.uniform(0.3, 2, 800), (600, 800))
    values += rng.normal(size=(600, planted)) @ rng.normal(0, 0.15, (planted, 800))
    components = pca(regress_out(sp.csc_array(values.astype(np.float32)), np.ones((600, 1))), 10)
    assert count_above_noise(components, values.var(0)) == planted


@pytest.mark.parametrize(("cells", "least"), [(10000, 0.9999), (40000, 0.95)])
def test_neighbours_are_exact_then_nearly_so(cells, least):
    points = np.random.default_rng(2).normal(size=(cells, 10))
    exact = KDTree(points).query(points[:500], 20)[1]
    assert (nearest(points, 20)[:500, :, None] == exact[:, None]).any(2).mean() >= least


def test_identical_cells_are_their_own_neighbours():
    assert (nearest(np.zeros((600, 3)), 20) == np.arange(600)[:, None]).any(1).all()


def test_louvain_is_as_good_as_igraphs_at_each_lower_resolution():
    random.seed(0)  # igraph draws from it
    graph = shared_neighbours(nearest(np.random.default_rng(3).normal(size=(1500, 4)), 20))
    reference = igraph.Graph.Weighted_Adjacency(graph.toarray(), "undirected")
    louvain = Louvain(graph, np.random.default_rng(0))
    for resolution in 0.8 ** np.arange(12):
        theirs = reference.community_multilevel("weight", resolution=resolution).membership
        ours, theirs = (reference.modularity(labels, "weight", resolution) for labels in (louvain(resolution), theirs))
        assert ours >= 0.995 * theirs


def test_loess_survives_a_mean_that_most_genes_share():
    x = np.append(np.zeros(900), np.linspace(0.1, 2, 100))
    assert_allclose(loess(x, 1 + 2 * x), 1 + 2 * x, atol=1e-6)
    assert_allclose(loess(np.zeros(50), np.arange(50.0)), 24.5)


def test_thinning_gives_both_sides_one_depth():
    rng, side = np.random.default_rng(4), np.arange(1000) < 300
    counts = rng.poisson(np.outer(rng.lognormal(side, 0.3), np.geomspace(0.1, 40, 200)))
    target = matching_depths(library := counts.sum(1).astype(float), side)
    thinned = thin(sp.csr_array(counts.astype(np.float32)), target / library, rng).toarray()
    assert (thinned <= counts).all()
    assert_allclose(*(np.percentile(thinned[own].sum(1), [10, 50, 90]) for own in (side, ~side)), rtol=0.02)
