import matplotlib
import numpy as np
import pytest
import scanpy
from matplotlib import pyplot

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
    np.testing.assert_array_equal(ax.collections[0].get_offsets()[:, 1], np.sort(result.W[-1])[::-1])
    selected = recallx.pl.knockoffs(result, (pair["cluster_1"], pair["cluster_2"])).collections[1].get_offsets()
    assert len(selected) == pair["n_markers"]
    assert (selected[:, 1] > selected[:, 0]).all()


def test_names_are_not_read_as_mathematics(adata):
    adata.obs["odd"] = adata.obs["truth"].cat.rename_categories([r"$\bad$", "_hidden", "<b>"])
    result = recallx.check_clusters(adata, "odd", verbose=False)
    for plot in (recallx.pl.verdicts, recallx.pl.w_statistic):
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
    expected = cohort.obs.pivot_table("expansion_probability", "imputed_labels", "study", observed=True)
    np.testing.assert_allclose(
        recallx.pl.expansion(cohort, ["study", "imputed_labels"]).images[0].get_array(), expected
    )
    cohort.obsm["X_umap"] = np.random.default_rng(0).random((cohort.n_obs, 2))
    assert len(scanpy.pl.umap(cohort, color=["expansion_probability", "expansion_prediction"], show=False)) == 2
