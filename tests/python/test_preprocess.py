import igraph
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.spatial import KDTree

from recallx.preprocess.communities import louvain
from recallx.preprocess.neighbours import indicators, nearest, shared_neighbours
from recallx.preprocess.normalize import regress_out
from recallx.preprocess.pca import count_above_noise, pca
from recallx.preprocess.thinning import matching_depths, thin
from recallx.preprocess.variable_genes import loess


@pytest.mark.parametrize("shape", [(12, 300), (300, 12), (400, 500)])
def test_pca_after_regression_matches_a_dense_svd(shape):
    rng = np.random.default_rng(0)
    values = rng.poisson(np.exp(rng.normal(size=(shape[0], 5)) @ rng.normal(0, 0.3, (5, shape[1])))).astype(np.float32)
    design = indicators(np.arange(shape[0]) % 3)
    singular = np.linalg.svd(values - design @ np.linalg.lstsq(design, values)[0], compute_uv=False)
    assert_allclose(
        pca(regress_out(sp.csc_array(values), design), 5).variance * (shape[0] - 1), singular[:5] ** 2, rtol=1e-4
    )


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


def test_louvain_is_as_good_as_igraphs():
    graph = shared_neighbours(nearest(np.random.default_rng(3).normal(size=(1500, 4)), 20))
    reference = igraph.Graph.Weighted_Adjacency(graph.toarray(), "undirected")
    ours = reference.modularity(louvain(graph, 1, np.random.default_rng(0)), "weight")
    assert ours >= 0.995 * reference.community_multilevel("weight").modularity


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
