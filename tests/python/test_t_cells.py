"""Which cells get a score, and how the default model behaves on them."""

import runpy

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import recallx
from recallx.expansion.lineage import OTHER_LINEAGES, T_CELL
from recallx.genes.identifiers import identify


def probability(data, model="gene_sets", **options):
    return recallx.predict_expansion(data, model, verbose=False, **options)["expansion_probability"]


def thinned(adata, share):
    adata = adata.copy()
    adata.X.data = np.random.default_rng(0).binomial(adata.X.data, share)
    return adata


@pytest.fixture(scope="module")
def tumour():
    """One cell in fifty is a T cell. The others are of no lineage that has markers, in a soup of the T cells' RNA."""
    t_cells, rng = recallx.simulate_t_cells(60, 300), np.random.default_rng(0)
    own = rng.lognormal(1, 1.5, 300) * t_cells.var_names.str.startswith("gene")
    others = rng.poisson(own + 0.03 * np.ravel(t_cells.X.mean(0)), (2940, 300))
    return ad.AnnData(sp.vstack([t_cells.X, sp.csr_matrix(others)], "csr"), var=t_cells.var)


def test_few_t_cells_are_found_among_cells_of_an_unknown_lineage(tumour):
    scored = probability(tumour).notna()
    assert scored[:60].mean() >= 0.95
    assert scored[60:].mean() <= 0.02


def test_neighbours_vouch_for_a_cell_without_markers():
    adata = recallx.simulate_t_cells(1000, 300, other_cells=0.3)
    counts, chosen = adata.X.toarray(), np.arange(1000) % 10 == 0
    counts[np.ix_(chosen, adata.var_names.isin(T_CELL.split()))] = 0
    scored, is_t = probability(ad.AnnData(counts, var=adata.var)).notna().to_numpy(), adata.obs["expansion"].notna()
    assert scored[chosen & is_t].mean() > 0.9
    assert scored[chosen & ~is_t].mean() < 0.1


def test_rare_t_cells_find_each_other_among_many_immune_cells():
    adata = recallx.simulate_t_cells(1000, 100, depth=300, other_cells=0.9)
    counts, is_t = adata.X.toarray(), adata.obs["expansion"].notna().to_numpy()
    counts[np.ix_(np.flatnonzero(is_t)[:20], adata.var_names.isin(T_CELL.split()))] = 0
    others = np.random.default_rng(0).binomial(counts[~is_t].repeat(60, axis=0), 0.9)
    scored = probability(ad.AnnData(np.vstack([counts[is_t], others]), var=adata.var)).notna()
    assert scored[:20].mean() >= 0.7
    assert scored[is_t.sum() :].mean() <= 0.02


@pytest.mark.parametrize(
    "rename", [lambda var: identify(var), lambda var: var.index.str.capitalize(), lambda var: "GRCh38_" + var.index]
)
def test_markers_are_found_under_any_names_that_a_model_was_trained_on(rename):
    adata = recallx.simulate_t_cells(600, 150, other_cells=0.3)
    adata.var_names = rename(adata.var)
    scored = probability(adata, recallx.train_expansion(adata, epochs=1, verbose=False)).notna()
    assert (scored == adata.obs["expansion"].notna()).mean() > 0.97


def test_one_marker_is_enough_for_a_panel():
    adata = recallx.simulate_t_cells(600, 150, other_cells=0.3)
    panel = adata[:, ~adata.var_names.isin(T_CELL.split()) | (adata.var_names == "CD3E")].copy()
    assert (probability(panel, "baseline").notna() == adata.obs["expansion"].notna()).mean() > 0.95


def test_data_without_any_marker_need_a_choice_of_cells(cohort):
    bare = cohort[:, ~cohort.var_names.isin(T_CELL.split())].copy()
    with pytest.raises(recallx.InputError, match=r"none of the genes that mark T cells.*`cells`"):
        probability(bare, "baseline")
    assert probability(bare, "baseline", cells="all").notna().all()


def test_every_marker_is_a_known_gene():
    symbols = " ".join([T_CELL, *OTHER_LINEAGES.values()]).split()
    assert all(gene.startswith("ENSG") for gene in identify(pd.DataFrame(index=symbols)))


def test_depth_hardly_moves_the_default(cohort):
    assert probability(thinned(cohort, 0.5)).mean() == pytest.approx(probability(cohort).mean(), abs=0.04)


def test_a_panel_is_scored_like_the_whole_transcriptome():
    model = recallx.load_model("gene_sets")
    shares = pd.Series(model.data_format.profile)
    shares = shares.reindex(shares.index.union(model.data_format.genes), fill_value=1e-5)
    whole = ad.AnnData(np.random.default_rng(0).poisson(4000 * shares, (200, len(shares))), var=shares.to_frame()[[]])
    panel = whole[:, whole.var_names.isin(model.data_format.genes) | (np.arange(len(shares)) % 10 == 0)].copy()
    assert probability(panel, cells="all").mean() == pytest.approx(probability(whole, cells="all").mean(), abs=0.03)


@pytest.mark.filterwarnings("ignore:No cell got a score")
def test_real_cells(shared):
    for name in ("pollen", "atlas/baron_human"):
        assert probability(shared / "data" / f"{name}.h5ad").notna().mean() <= 0.02
    for path in (shared / "data").glob("tcr_*.h5ad"):
        assert probability(path).notna().mean() >= 0.95


def test_the_default_is_its_scripts_and_holds_on_studies_left_out(shared, request):
    script = runpy.run_path(request.config.rootpath / "scripts" / "fit_gene_sets.py")
    studies = script["read_studies"]()
    fitted, shipped = script["fit"](list(studies.values())), recallx.load_model("gene_sets")
    np.testing.assert_allclose(fitted.scorer.tensors["weight"], shipped.scorer.tensors["weight"], atol=2e-4)
    table = script["left_out"](studies)
    assert table.loc["Wu2020", "AUROC"] >= 0.75
    assert (table["AUROC"] >= table["baseline's AUROC"] - 0.02).all()
    assert (abs(table["mean probability"] - table["at half the depth"]) <= 0.04).all()
    assert table.loc["10x_T_1k", "called"] <= 0.1
