from pathlib import Path

import lightgbm
import numpy as np
import pytest
from scipy.special import logit

import recallx
from recallx.expansion.explain import explain_expansion


def effects_by_gene(table, symbols):
    genes, effects = table.filter(like="gene_"), table.filter(like="effect_").to_numpy()
    return np.column_stack([(effects * (genes.astype(object) == symbol)).sum(axis=1) for symbol in symbols])


@pytest.mark.parametrize("kind", ["logistic", "lightgbm", "mlp", "autoencoder"])
def test_the_effects_add_up_to_the_log_odds(kind):
    model = recallx.load_model(Path(__file__).parents[1] / "data" / "models" / "v1" / kind)
    adata = recallx.simulate_t_cells(600, 100, other_cells=0.2)
    table = explain_expansion(adata, model, n_genes=3, verbose=False)
    expected = recallx.predict_expansion(adata, model, verbose=False)["expansion_probability"]
    np.testing.assert_array_equal(table["expansion_probability"], expected)
    assert table[expected.isna()].isna().all(axis=None)
    table = table[expected.notna()]
    assert np.ptp(logit(expected.dropna()) - table.filter(like="effect").sum(axis=1)) < 1e-4
    assert (np.diff(abs(table.filter(like="effect_"))) <= 0).all()


def test_a_linear_effect_is_the_weight_times_the_distance_from_the_average_cell(cohort):
    model = recallx.load_model("gene_sets")
    steps = model.data_format
    expected = (steps.transform(cohort[:50]).to_numpy() - steps.mean) * model.scorer.tensors["weight"]
    table = explain_expansion(cohort[:50], n_genes=99, cells="all", verbose=False)
    np.testing.assert_allclose(effects_by_gene(table, steps.symbols), expected, atol=1e-6)


def test_the_effects_in_stumps_are_lightgbms_shap_values(cohort):
    model = recallx.train_expansion(cohort, "lightgbm", num_leaves=2, n_trees=30, n_jobs=1, verbose=False)
    inputs = model.data_format.transform(cohort[:50]).to_numpy()
    expected = lightgbm.Booster(model_str=model.scorer.text).predict(inputs, pred_contrib=True, num_threads=1)[:, :-1]
    table = explain_expansion(cohort[:50], model, n_genes=30, cells="all", verbose=False)
    found = effects_by_gene(table, model.data_format.symbols) / model.calibration[0]
    np.testing.assert_allclose(found - found.mean(0), expected - expected.mean(0), atol=1e-4)
