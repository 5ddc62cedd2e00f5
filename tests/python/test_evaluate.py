import json

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import hmean
from sklearn import metrics as sk

import recallx
from recallx.expansion.metrics import measure
from recallx.expansion.training.recalibration import recalibrate_expansion


def evaluate(data, model="baseline", **options):
    return recallx.evaluate_expansion(data, model, verbose=False, **options)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(0, 999), st.integers(1, 3))
def test_metrics_match_scikit_learn_with_ties_and_weights(seed, digits):
    rng = np.random.default_rng(seed)
    scores, groups, times = (
        rng.random(200).round(digits),
        rng.integers(5, size=200),
        np.append(rng.integers(3, size=4), 1.0),
    )
    labels, weighted = (rng.random(200) < scores) * 1.0, {"sample_weight": times[groups]}
    rates = sk.confusion_matrix(labels, scores > 0.5, normalize="true", **weighted)
    gaps = np.bincount(np.minimum(scores * 10, 9).astype(int), times[groups] * (scores - labels))
    expected = [
        *(metric(labels, scores, **weighted) for metric in (sk.roc_auc_score, sk.average_precision_score)),
        sk.f1_score(labels, scores > 0.5, **weighted),
        sk.brier_score_loss(labels, scores, **weighted),
        1 - sk.accuracy_score(labels, scores > 0.5, **weighted),
        *(rates[0, 1], rates[1, 0], abs(gaps).sum() / times[groups].sum()),
    ]
    np.testing.assert_allclose(measure(labels, scores, 0.5, groups, times[None])[0], expected)


def test_strata_match_scxpand(reference):
    expected = json.loads((reference / "metrics_logistic.json").read_text())
    query = ad.read_h5ad(reference / "query.h5ad")
    found = evaluate(query, reference / "models" / "logistic", strata=["imputed_labels", "tissue_type"]).metrics
    whole = (query.obs["imputed_labels"].astype(str) + "__" + query.obs["tissue_type"].astype(str)).value_counts()
    compared = 0
    for name, cells in whole.items():
        own = found.loc["imputed_labels / tissue_type: " + name.replace("__", " / ")]
        if own["cells"] == cells:  # scxpand also scores the two empty cells
            theirs = pd.Series(expected[name], dtype=float)
            shared = ["AUROC", "F1", "error_rate", "false_positive_rate"]
            np.testing.assert_allclose([*own[shared], own["Brier"] ** 0.5], [*theirs[shared], theirs["RMSE"]], 1e-5)
            compared += 1
    assert compared >= 3


def test_means_and_curves(cohort):
    result = evaluate(cohort)
    finest = result.metrics.filter(like=" / ", axis=0)["AUROC"]
    assert len(finest) == 6
    assert result.metrics.loc[["mean", "harmonic mean"], "AUROC"].tolist() == pytest.approx(
        [finest.mean(), hmean(finest)]
    )
    roc = result.curves.query("curve == 'roc' and stratum == 'overall'")
    assert sk.auc(roc["x"], roc["y"]) == pytest.approx(result.metrics.loc["overall", "AUROC"], abs=1e-3)


def test_intervals_resample_patients(cohort):
    result, rng = evaluate(cohort, n_bootstrap=2000), np.random.default_rng(5)
    cells = result.predictions.assign(error=lambda x: (x["expansion_probability"] - x["expanded"]) ** 2)
    parts = cells.groupby(cohort.obs["patient"], observed=True)["error"].agg(["sum", "size"]).to_numpy()
    drawn = parts[rng.integers(12, size=(2000, 12))].sum(1)
    found = result.intervals.query("stratum == 'overall' and metric == 'Brier'")[["low", "high"]].iloc[0]
    np.testing.assert_allclose(found, np.quantile(drawn[:, 0] / drawn[:, 1], [0.025, 0.975]), atol=0.002)
    assert evaluate(cohort[cohort.obs["patient"] == "patient1"]).intervals.empty


@pytest.mark.parametrize(
    "pair",
    [("Expanded", "NON-EXPANDED"), (" expanded", "Non expanded"), (True, False), (1, 0), (1.0, 0.0), ("TRUE", "false")],
)
def test_every_spelling_of_a_label_and_missing_ones(cohort, pair):
    expected = evaluate(cohort[100:]).metrics
    labels = pd.Series(pair, ["expanded", "non-expanded"], object)[cohort.obs["expansion"]].to_list()
    cohort.obs["expansion"] = pd.Series([None] * 100 + labels[100:], cohort.obs_names)
    pd.testing.assert_frame_equal(evaluate(cohort).metrics, expected)


@pytest.mark.parametrize("label", ["Large (20 < X <= 100)", -1, 0.5])
def test_other_labels_are_refused(cohort, label):
    cohort.obs["expansion"] = label
    with pytest.raises(recallx.InputError, match='Use "expanded" and "non-expanded"'):
        evaluate(cohort)


def test_training_cells_are_left_out_under_any_name(cohort):
    model = recallx.train_expansion(cohort, verbose=False)
    renamed = cohort[:, ::-1].copy()
    renamed.obs_names = "new_" + renamed.obs_names
    with pytest.warns(recallx.RecallxWarning, match="1,250 cells trained this model"):
        pd.testing.assert_frame_equal(evaluate(renamed, model).metrics, model.metrics, atol=1e-6)
    assert evaluate(cohort, model, include_training=True).metrics.loc["overall", "cells"] == 1500
    namesakes = recallx.simulate_t_cells(1500, 300, seed=1)
    assert evaluate(namesakes, model, include_training="patients").metrics.loc["overall", "cells"] == 1500
    namesakes.obs["study"] = "another"
    assert evaluate(namesakes, model).metrics.loc["overall", "cells"] == 1500


@pytest.mark.filterwarnings("ignore:.*are left out")
def test_training_cells_are_known_after_genes_are_dropped(cohort):
    model, means = recallx.train_expansion(cohort, verbose=False), np.ravel(cohort.X.mean(0))
    cohort.obs = cohort.obs[["expansion"]]
    for kept in (means > np.quantile(means, 0.3), means < means.max()):
        assert evaluate(cohort[:, kept], model).metrics.loc["overall", "cells"] == 250


def test_training_patients_are_known_without_their_names_in_the_file(cohort, tmp_path):
    recallx.train_expansion(cohort[::2], verbose=False).save(tmp_path)
    assert not any(b"patient1" in file.read_bytes() for file in tmp_path.iterdir())
    rest, renamed = cohort[1::2].copy(), cohort.copy()
    renamed.obs["patient"] = renamed.obs["patient"].str.replace("patient", "P")
    for adata, new in [
        (rest, 125),
        (ad.AnnData(rest.X, rest.obs.drop(columns="study"), rest.var), 125),
        (renamed, 250),
    ]:
        with pytest.warns(recallx.RecallxWarning) as caught:
            assert evaluate(adata, tmp_path).metrics.loc["overall", "cells"] == pytest.approx(new, abs=1)
        assert "from patients who trained this model" in str(caught[-1].message)
    assert evaluate(rest, tmp_path, include_training="patients").metrics.loc["overall", "cells"] == 750


def test_folds_and_patients_are_judged_apart_and_averaged(cohort):
    result = recallx.cross_validate_expansion(cohort, folds=3, epochs=1, verbose=False)
    cells = result.predictions.assign(patient=cohort.obs["study"].str.cat(cohort.obs["patient"], ":"))
    for unit, mean in [("fold", "overall"), ("patient", "mean of patients")]:
        areas = {f"{unit}: {name}": sk.roc_auc_score(x["expanded"], x.iloc[:, 0]) for name, x in cells.groupby(unit)}
        assert result.metrics["AUROC"].filter(like=f"{unit}: ").to_dict() == pytest.approx(areas)
        assert result.metrics.loc[mean, "AUROC"] == pytest.approx(np.mean(list(areas.values())))
    roc = result.curves.query("curve == 'roc' and stratum == 'overall'")
    assert sk.auc(roc["x"], roc["y"]) == pytest.approx(result.metrics.loc["overall", "AUROC"], abs=3e-3)


def test_recalibration_fits_new_patients_and_keeps_the_ranking():
    cohort = recallx.simulate_t_cells(4000, 200, 20)
    first = cohort.obs["patient"].cat.codes < 10
    model = recalibrate_expansion(cohort[first], verbose=False)
    with pytest.warns(recallx.RecallxWarning, match="trained this model"):
        after = evaluate(cohort, model).metrics.loc["overall"]
    before = evaluate(cohort[~first], "gene_sets").metrics.loc["overall"]
    assert after[["cells", "AUROC"]].tolist() == pytest.approx(before[["cells", "AUROC"]].tolist())
    assert after["calibration_error"] < 0.06 < before["calibration_error"]
    with pytest.raises(recallx.InputError, match="at least 10 of each"):
        recalibrate_expansion(cohort[:15], verbose=False)
