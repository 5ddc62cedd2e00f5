import json
import sys

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import recallx
from recallx.cli import main
from recallx.expansion.explain import explain_expansion


@pytest.fixture
def run(cohort, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    cohort.write_h5ad("cells.h5ad")

    def run(line):
        monkeypatch.setattr(sys, "argv", ["recallx", *line.split()])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, capsys.readouterr().err

    return run


def test_predictions_are_explained_and_summarised_under_their_key(run, cohort):
    assert run("predict cells.h5ad -o out.h5ad --explain --key-added new --groupby tissue_type --tables tables")[0] == 0
    found, expected = ad.read_h5ad("out.h5ad").obs, explain_expansion(cohort, verbose=False)
    np.testing.assert_array_equal(found[["new_probability", "new_effect_1"]], expected.iloc[:, [0, 2]])
    assert found["new_gene_1"].tolist() == expected["gene_1"].tolist()
    summary = pd.read_csv("tables/summary.csv", index_col=0)["mean_probability"]
    np.testing.assert_allclose(summary, found.groupby("tissue_type")["new_probability"].mean())
    assert run("predict out.h5ad -o again.h5ad --explain --key-added new")[0] == 0
    assert "--groupby has no effect" in run("predict cells.h5ad -o out.csv --groupby sample")[1].replace(
        "The column to group by", "--groupby"
    )


def test_explanations_replace_no_column_of_the_users(run, cohort):
    cohort.obs["expansion_gene_2"] = "mine"
    cohort.write_h5ad("cells.h5ad")
    code, said = run("predict cells.h5ad -o out.h5ad --explain")
    assert (code, '"expansion_gene_2"' in said, "scored" in said) == (2, True, False)


def test_a_recalibrated_model_knows_its_patients(run):
    assert run("recalibrate cells.h5ad -o model")[0] == 0
    code, said = run("evaluate cells.h5ad --model model -o metrics.csv")
    assert (code, "--include-training for all" in said) == (2, True)
    assert run("evaluate cells.h5ad --model model -o others.csv --include-patients")[0] == 0
    assert run("evaluate cells.h5ad --model model -o metrics.csv --include-training")[0] == 0
    assert pd.read_csv("metrics.csv", index_col=0).loc["overall", "calibration_error"] < 0.06


def test_training_takes_its_section_of_the_file_and_records_its_settings(run, tmp_path):
    (tmp_path / "options.toml").write_text('seed = 3\n[train]\nepochs = 1\ngenes = "all"\n[predict]\nthreshold = 0.3')
    assert run("train cells.h5ad -o model --config options.toml --tables tables")[0] == 0
    settings = recallx.load_model("model").settings
    assert (settings["seed"], settings["epochs"], len(pd.read_csv("tables/history.csv"))) == (3, 1, 1)
    assert (
        json.loads((tmp_path / "tables" / "provenance.json").read_text())["settings"]["model_settings"]["epochs"] == 1
    )


def test_a_sample_sheet_brings_its_contigs(run, cohort, tmp_path):
    cells = cohort[cohort.obs["patient"] == "patient1"]
    for name, own in cells.obs.groupby("sample"):
        ad.AnnData(cells[own.index].X, own[[]], cells.var).write_h5ad(f"{name}.h5ad")
        own[["clone_id"]].to_csv(f"{name}.csv", index_label="barcode")
    rows = [f"{name},{name}.h5ad,{name}.csv" for name in cells.obs["sample"].unique()]
    (tmp_path / "sheet.csv").write_text("\n".join(["sample,counts,contigs", *rows]))
    assert run("label sheet.csv -o labels.csv")[0] == 0
    assert pd.read_csv("labels.csv")["expansion"].tolist() == cells.obs["expansion"].tolist()
