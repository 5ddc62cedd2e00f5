from dataclasses import replace

import matplotlib
import numpy as np
import pytest
import scanpy
from matplotlib import pyplot
from sklearn.metrics import silhouette_score

import recallx

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def clustered(three_groups):
    adata = three_groups.copy()
    return adata, recallx.find_clusters(adata, verbose=False)


def test_plots_show_the_stored_values(clustered):
    adata, result = clustered
    assert list(recallx.pl.calibration_path(adata).lines[0].get_ydata()) == list(result.history["n_clusters"])
    assert {int(text.get_text()) for text in recallx.pl.verdicts(adata).texts} == set(result.pairs["n_markers"])
    pair = result.pairs.iloc[-1]
    ax = recallx.pl.w_statistic(adata, (pair["cluster_2"], pair["cluster_1"]))
    assert ax.lines[0].get_ydata()[0] == pair["threshold"]
    np.testing.assert_array_equal(
        ax.collections[0].get_offsets()[:, 1],
        np.sort(result.W[-1][result.gene_evidence[-1] + result.knockoff_evidence[-1] > 0])[::-1],
    )
    selected = recallx.pl.knockoffs(result, (pair["cluster_1"], pair["cluster_2"])).collections[1].get_offsets()
    assert len(selected) == pair["n_markers"]
    assert (selected[:, 1] > selected[:, 0]).all()


def test_pictures_of_the_clusters_show_their_cells(clustered):
    adata, result = clustered[0].copy(), clustered[1]
    labels = [label.get_text() for label in recallx.pl.tree(adata).get_yticklabels()]
    assert sorted(label.split("  ")[0] for label in labels) == [
        f"{name} ({size})" for name, size in result.clusters["n_cells"].items()
    ]
    ax = recallx.pl.markers(adata)
    genes = [label.get_text() for label in ax.get_xticklabels()]
    detected = (adata.to_df()[genes] > 0).groupby(adata.obs["recall_clusters"]).mean().to_numpy().ravel()
    np.testing.assert_allclose(
        (areas := ax.collections[0].get_sizes()) / areas.max(), detected / detected.max(), rtol=1e-5
    )
    pair = result.pairs.iloc[0]
    heights = [bar.get_height() for bar in recallx.pl.gap(adata, (pair["cluster_1"], pair["cluster_2"])).patches]
    assert sum(heights) == pytest.approx(pair["size_1"] + pair["size_2"], rel=0.03)
    adata.obs["sample"] = np.where(np.arange(adata.n_obs) < 100, "a", "b")
    first = recallx.pl.composition(adata, "sample").patches[0]
    assert first.get_height() == pytest.approx((result.labels[:100] == "0").mean())


def test_cells_are_drawn_in_the_users_embedding_or_in_a_new_one(clustered):
    adata = clustered[0].copy()
    points = recallx.pl.cells(adata).collections[0].get_offsets().data
    assert silhouette_score(points, adata.obs["truth"]) > 0.5
    adata.obsm["X_umap"] = np.random.default_rng(0).normal(size=(adata.n_obs, 2))
    np.testing.assert_array_equal(recallx.pl.cells(adata, "state").collections[0].get_offsets(), adata.obsm["X_umap"])


def test_large_counts_fit_their_tiles(clustered):
    result = replace(clustered[1], pairs=clustered[1].pairs.assign(n_markers=1331))
    assert {text.get_text() for text in recallx.pl.verdicts(result).texts} == {"1.3k"}


def test_the_report_leads_with_the_clusters_and_keeps_text_as_text(adata, tmp_path):
    adata.obs["odd"] = adata.obs["truth"].cat.rename_categories(["<script>", "b", "c"])
    recallx.check_clusters(adata, "odd", q=0.1, verbose=False)
    recallx.write_report(adata, path := tmp_path / "report.html", key="checked_clusters")
    page = path.read_text(encoding="utf-8")
    places = [
        page.index(text) for text in ("The tree.", "&lt;script&gt;", "<dt>Knockoff", "DenAdel", "<h2>Diagnostics")
    ]
    assert places == sorted(places)
    assert "<script>" not in page
    assert "false discovery rate of 0.1," in recallx.methods_paragraph(adata, key="checked_clusters")
    with pytest.raises(recallx.InputError, match="exists"):
        recallx.write_report(adata, path, key="checked_clusters")


def test_names_are_not_read_as_mathematics(adata):
    adata.obs["odd"] = adata.obs["truth"].cat.rename_categories([r"$\bad$", "_hidden", "<b>"])
    result = recallx.check_clusters(adata, "odd", verbose=False)
    for plot in (recallx.pl.verdicts, recallx.pl.w_statistic, recallx.pl.tree, recallx.pl.markers, recallx.pl.gap):
        plot(result).figure.canvas.draw()
    assert r"\$\bad\$" in [label.get_text() for label in recallx.pl.verdicts(result).get_xticklabels()]


def test_missing_results_are_explained(clustered, adata):
    with pytest.raises(recallx.InputError, match="Run `find_clusters` first"):
        recallx.pl.verdicts(adata)
    with pytest.raises(recallx.InputError, match="`pair` was not tested"):
        recallx.pl.w_statistic(clustered[1], ("0", "9"))


def test_results_work_in_scanpy(clustered):
    adata = clustered[0].copy()
    adata.obsm["X_umap"] = np.random.default_rng(0).normal(size=(adata.n_obs, 2))
    ax = scanpy.pl.umap(adata, color="recall_clusters", show=False)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["0", "1", "2"]


def test_curves_show_the_evaluation(cohort):
    result = recallx.evaluate_expansion(cohort, verbose=False)
    for plot, curve in [
        (recallx.pl.roc, "roc"),
        (recallx.pl.precision_recall, "precision-recall"),
        (recallx.pl.calibration, "calibration"),
    ]:
        expected = result.curves[(result.curves["curve"] == curve) & (result.curves["stratum"] == "overall")]
        np.testing.assert_array_equal(plot(result).lines[-1].get_xydata(), expected[["x", "y"]])
    names = [text.get_text() for text in recallx.pl.roc(result, "tissue_type").get_legend().texts]
    assert names[0] == f"blood ({result.metrics.loc['tissue_type: blood', 'AUROC']:.2f})"
    assert len(names) == 3


def test_plots_of_a_model_and_its_predictions(cohort):
    model = recallx.train_expansion(cohort, verbose=False)
    assert list(recallx.pl.training_curve(model).lines[0].get_ydata()) == list(model.history["AUROC"])
    assert [bar.get_width() for bar in recallx.pl.top_genes(model, 5).patches] == list(
        model.top_genes(5)["effect"][::-1]
    )
    recallx.predict_expansion(cohort, model, verbose=False)
    of_patients = cohort.obs.groupby(["imputed_labels", "study", "patient"])["expansion_probability"].mean()
    expected = of_patients.groupby(level=[0, 1]).mean().unstack()
    np.testing.assert_allclose(
        recallx.pl.expansion(cohort, ["study", "imputed_labels"]).images[0].get_array(), expected
    )
    cohort.obsm["X_umap"] = np.random.default_rng(0).random((cohort.n_obs, 2))
    assert len(scanpy.pl.umap(cohort, color=["expansion_probability", "expansion_prediction"], show=False)) == 2
