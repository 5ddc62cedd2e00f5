import anndata as ad
import lightgbm
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import recallx
from recallx.expansion.annotations import soft_labels
from recallx.expansion.model import KINDS
from recallx.expansion.training.calibration import calibrate
from recallx.expansion.training.split import patients_of

HELD = ["study1:patient1", "study2:patient2", "study3:patient3"]


def train(data, kind="logistic", **options):
    return recallx.train_expansion(data, kind, verbose=False, **options)


def is_held(adata):
    return adata.obs["patient"].isin([name.split(":")[1] for name in HELD]).to_numpy()


@pytest.fixture(scope="module")
def old_and_new_patients():
    adata = recallx.simulate_t_cells(9000, 1000, 36, seed=3)
    new = adata.obs["patient"].cat.codes >= 24
    return adata[~new].copy(), adata[new].copy()


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_learns_and_is_calibrated_on_new_patients(old_and_new_patients, kind):
    old, new = old_and_new_patients
    model = train(old, kind)
    overall = recallx.evaluate_expansion(new, model, verbose=False).metrics.loc["overall"]
    assert overall["AUROC"] > 0.78
    assert overall["calibration_error"] < 0.05
    top = model.top_genes(10)
    assert (np.sign(old.var.loc[top["symbol"], "effect"].to_numpy()) == np.sign(top["effect"])).mean() >= 0.9


@pytest.mark.parametrize("kind", KINDS)
def test_the_seed_alone_decides_the_model(cohort, tmp_path, kind):
    before = cohort.X.copy()
    cohort.write_zarr(tmp_path / "cells.zarr")
    dense = ad.AnnData(cohort.X.toarray().astype(float), cohort.obs, cohort.var)
    first, *others = (
        train(data, kind, n_jobs=n).to_files() for data, n in [(cohort, 1), (tmp_path / "cells.zarr", 2), (dense, 2)]
    )
    assert others == [first, first]
    assert train(cohort, kind, seed=1).to_files() != first
    assert (before != cohort.X).nnz == 0


def test_no_validation_cell_affects_the_statistics_or_the_fit(cohort):
    held, model = is_held(cohort), train(cohort, validation=HELD, epochs=1, l1=0, l2=0.1)
    counts = cohort.X.toarray()
    logged = np.log1p(1e4 * counts / counts.sum(1, keepdims=True))[~held]
    np.testing.assert_allclose([model.data_format.mean, model.data_format.sd], [logged.mean(0), logged.std(0)], 1e-5)
    counts[held] = counts[held, ::-1] * 3
    other = train(ad.AnnData(counts, cohort.obs, cohort.var), validation=HELD, epochs=1, l1=0, l2=0.1)
    np.testing.assert_array_equal(other.data_format.mean, model.data_format.mean)
    np.testing.assert_array_equal(other.data_format.sd, model.data_format.sd)
    np.testing.assert_array_equal(other.scorer.tensors["weight"], model.scorer.tensors["weight"])


def test_statistics_match_scxpand(reference):
    held = (reference / "dev_patients.txt").read_text().split()
    found = train(reference / "train.h5ad", validation=held).data_format
    expected = recallx.load_model(reference / "models" / "logistic").data_format
    np.testing.assert_allclose([found.mean, found.sd], [expected.mean, expected.sd], atol=1e-5)


@pytest.mark.parametrize("kind", ["logistic", "svm"])
def test_linear_fits_reach_the_optimum_of_scikit_learn(cohort, kind):
    model, own = train(cohort, kind, validation=HELD, l1=0, l2=0.3), cohort[~is_held(cohort)]
    x, y = model.data_format.transform(own), own.obs["expansion"] == "expanded"
    if kind == "logistic":
        expected = LogisticRegression(alpha=0.3 * len(y)).fit(x, y).coef_[0]
    else:  # a margin of 2 doubles the weights
        expected = 2 * LinearSVC(C=1 / (8 * 0.3 * len(y)), intercept_scaling=10).fit(x, y).coef_[0]
    assert np.linalg.norm(model.scorer.tensors["weight"] - expected) < 0.15 * np.linalg.norm(expected)


def test_lightgbm_reads_the_saved_trees_and_agrees(cohort):
    model = train(cohort, "lightgbm", n_top_genes=50)
    raw = lightgbm.Booster(model_str=model.scorer.text).predict(
        model.data_format.transform(cohort).to_numpy(), raw_score=True
    )
    found = recallx.predict_expansion(cohort, model, cells="all", verbose=False)["expansion_probability"]
    np.testing.assert_allclose(found, expit(model.calibration[0] * raw + model.calibration[1]))


def test_calibration_recovers_a_known_line_and_never_reverses():
    rng = np.random.default_rng(0)
    labels = (rng.random(50_000) < expit(0.3 * (scores := rng.normal(4, 5, 50_000)) - 2)) * 1.0
    assert calibrate(scores, labels, patients := np.arange(50_000) % 500) == pytest.approx((0.3, -2), rel=0.03)
    assert 0 < calibrate(-scores, labels, patients)[0] < 2e-3


@pytest.mark.parametrize("kind", ["logistic", "svm", "mlp", "autoencoder"])
def test_each_augmentation_changes_the_fit_and_still_learns(cohort, kind):
    plain = {"mask_rate": 0, "noise_sd": 0, "validation": HELD}
    losses = [train(cohort, kind, **plain, epochs=2).history["loss"].iloc[1]]
    for change in ({"mask_rate": 0.3}, {"noise_sd": 1}, {"soft_loss_beta": 1}):
        model = train(cohort, kind, **plain | change)
        assert model.metrics.loc["overall", "AUROC"] > 0.72
        losses.append(model.history["loss"].iloc[1])
    assert min(losses[1:]) > losses[0]  # each makes the training cells harder


def test_soft_labels_follow_their_formula(cohort):
    cohort.obs["median_clone_size"] = 2.0
    cohort.obs.loc["cell1", "clone_id_size"] = np.nan
    expected = expit(3 * (cohort.obs["clone_id_size"] / 2 - 1.5)).fillna(1)
    np.testing.assert_allclose(soft_labels(cohort, np.ones(cohort.n_obs), 3), expected)


@pytest.mark.parametrize("seed", range(5))
def test_splits_keep_patients_whole_and_cancers_in_proportion(seed):
    obs = pd.DataFrame({"study": np.repeat(["a", "b"], [10, 6]), "patient": [*range(10), *range(6)]})
    obs["cancer_type"] = ["lung"] * 10 + ["skin"] * 5 + ["rare"]
    adata = ad.AnnData(obs=obs.loc[obs.index.repeat(4)].set_axis([f"cell{n}" for n in range(64)]))
    held = patients_of(adata, None, np.arange(64)).hold_out(np.arange(64) % 2, 0.2, seed).reshape(16, 4)
    assert (held == held[:, :1]).all()
    assert obs["cancer_type"][held[:, 0]].value_counts().to_dict() == {"lung": 2, "skin": 1}


def test_only_labels_and_patients_are_needed_and_unlabelled_cells_never_count(cohort):
    cohort.obs = cohort.obs[["patient", "expansion"]].copy()
    expected = train(cohort[cohort.obs_names[::2]]).to_files()
    cohort.obs.iloc[1::2] = np.nan
    assert train(cohort).to_files() == expected


def test_genes_that_name_the_clone_or_the_sample_are_left_out(cohort):
    dropped = ["TRAV1-2", "TRBV20OR9-2", "TRBJ2-1", "TRGV9", "TRDD1", "Trbv13-2", "MT-CO1", "mt-Nd1", "ENSG00000198938"]
    kept = ["TRBC2", "TRAF1", "TRADD", "MT2A", "MTOR", "TRDMT1"]
    cohort.var_names = [*cohort.var_names[: -len(dropped + kept)], *dropped, *kept]
    steps = train(cohort, epochs=1).data_format
    assert (len(steps.genes), steps.symbols[-len(kept) :]) == (300 - len(dropped), kept)
    assert len(train(cohort, epochs=1, genes="all").data_format.genes) == 300


def test_the_seed_does_not_decide_the_calls_when_patients_differ():
    adata, rng = recallx.simulate_t_cells(2000, 200, 5, patient_sd=0.6), np.random.default_rng(0)
    patient, expanded = adata.obs["patient"].cat.codes, (adata.obs["expansion"] == "expanded").to_numpy()
    chance = np.array([[1, 0.1], [0.2, 1], [1, 1], [1, 0.3], [0.5, 1]])[patient, expanded * 1]
    adata = adata[rng.random(2000) < chance].copy()
    scores = [recallx.predict_expansion(adata, train(adata, seed=seed), verbose=False).iloc[:, 0] for seed in range(6)]
    assert np.ptp([own.mean() for own in scores]) < 0.08
    assert all(0.15 < (own > 0.5).mean() < 0.6 for own in scores)


def test_a_chosen_set_of_genes(cohort):
    with pytest.warns(recallx.RecallxWarning, match="lacks 1 of `genes`"):
        model = train(cohort, genes=["GZMB", "ENSG00000126353", "gene3", "absent"])
    assert model.data_format.symbols == ["GZMB", "CCR7", "gene3"]


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        ({"patient": None}, {}, 'no column "patient"'),
        ({"expansion": None}, {}, "label_expansion"),
        ({"expansion": "expanded"}, {}, "Both are needed"),
        ({"patient": "one", "study": "one"}, {}, "No split"),
        ({"patient": np.nan}, {}, 'have no "patient"'),
        ({"clone_id_size": None}, {"soft_loss_beta": 1}, "clone_id_size"),
        ({"median_clone_size": "1,5"}, {"soft_loss_beta": 1}, "not plain numbers"),
        ({}, {"kind": "SVM"}, 'Did you mean "svm"'),
        ({}, {"hidden": 3}, 'no setting "hidden"'),
        ({}, {"mask_rate": 1}, "`mask_rate`"),
        ({}, {"validation": 1.5}, "`validation`"),
        ({}, {"validation": ["patient1"]}, "study1:patient1"),
        ({}, {"checkpoint": "file"}, "for the networks"),
        ({}, {"kind": "mlp", "auxiliary": "tissue"}, "`auxiliary`"),
        ({}, {"kind": "mlp", "device": "gpu"}, "`device`"),
    ],
)
def test_mistakes_are_named(cohort, change, options, words):
    cohort.obs = cohort.obs.assign(**change).drop(columns=[name for name, value in change.items() if value is None])
    with pytest.raises(recallx.InputError, match=words):
        train(cohort, **options)


def test_cross_validation_scores_each_study_with_a_model_of_the_others(cohort):
    result = recallx.cross_validate_expansion(cohort, leave_out="study", verbose=False)
    assert (result.predictions.groupby(cohort.obs["study"], observed=True)["fold"].nunique() == 1).all()
    own = cohort.obs["study"] == "study2"
    expected = recallx.predict_expansion(cohort, train(cohort[~own]), cells="all", verbose=False)
    np.testing.assert_allclose(result.predictions.iloc[:, 0][own], expected.iloc[:, 0][own])
    folds = recallx.cross_validate_expansion(cohort, folds=4, verbose=False).predictions["fold"]
    assert cohort.obs.groupby(folds)["patient"].nunique().tolist() == [3, 3, 3, 3]


@pytest.mark.parametrize("kind", ["svm", "lightgbm", "autoencoder"])
def test_tuning_resumes_as_if_unbroken(cohort, tmp_path, kind):
    def tune(n_trials, **options):
        fixed = {"n_trees": 20} if kind == "lightgbm" else {"epochs": 1}
        return recallx.tune_expansion(cohort, kind, n_trials=n_trials, verbose=False, **fixed, **options)

    whole = tune(7)
    assert whole.history["merit"].max() == whole.trials["merit"].max() > whole.trials["merit"].min()
    tune(3, storage=tmp_path / "trials.log")
    assert tune(7, storage=tmp_path / "trials.log").to_files() == whole.to_files()
    assert len(tune(1, storage=tmp_path / "trials.log", seed=1).trials) == 1


def test_tuning_never_writes_into_another_file(cohort, tmp_path):
    (path := tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(recallx.InputError, match="not a file of trials"):
        recallx.tune_expansion(cohort, storage=path, verbose=False)
    assert path.read_text() == "mine"
