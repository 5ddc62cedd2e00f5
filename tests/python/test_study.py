"""Every command of docs/study.md, on folders as Cell Ranger writes them."""

import gzip
import json
import re
import shlex
import sys
from pathlib import Path

import anndata as ad
import pandas as pd
import pytest
import scipy.io
from sklearn.metrics import adjusted_rand_score

import recallx
from recallx.cli import main

PAGE = (Path(__file__).parents[2] / "docs" / "study.md").read_text()


def blocks(language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", PAGE, re.S))


def write_cell_ranger(cells, name):
    """Every sample has the same barcodes, and numbers its clonotypes from 1."""
    barcodes = [f"{number:016b}".replace("0", "A").replace("1", "C") + "-1" for number in range(cells.n_obs)]
    (folder := Path(name, "outs", "filtered_feature_bc_matrix")).mkdir(parents=True)
    lists = {"barcodes": [barcodes], "features": [cells.var_names, cells.var_names, "Gene Expression"]}
    for part, columns in lists.items():
        pd.DataFrame(dict(enumerate(columns))).to_csv(folder / f"{part}.tsv.gz", sep="\t", header=False, index=False)
    with gzip.open(folder / "matrix.mtx.gz", "wb", compresslevel=1) as file:
        scipy.io.mmwrite(file, cells.X.T)
    clones = pd.factorize(cells.obs["clone_id"])[0] + 1
    contigs = pd.DataFrame({"barcode": barcodes, "chain": "TRB", "raw_clonotype_id": [f"clonotype{n}" for n in clones]})
    (folder := Path(f"{name}_vdj", "outs")).mkdir(parents=True)
    contigs[clones > 0].to_csv(folder / "filtered_contig_annotations.csv", index=False)


def test_the_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("samples.csv").write_text(blocks("csv"))
    Path("study.toml").write_text(blocks("toml"))
    cells = recallx.simulate_t_cells(2000, 500, 5, other_cells=0.2)
    samples = list(cells.obs.groupby("sample", observed=True).indices.values())
    names = [*pd.read_csv("samples.csv")["sample"], "p5_tumour"]
    for name, rows in zip(names, samples, strict=False):
        write_cell_ranger(cells[rows], name)

    for line in blocks("sh").splitlines():
        monkeypatch.setattr(sys, "argv", shlex.split(line))
        with pytest.raises(SystemExit) as ended:
            main()
        assert ended.value.code == 0, line

    study, truth = ad.read_h5ad("study.h5ad").obs, pd.concat([cells.obs.iloc[rows] for rows in samples[:8]])
    assert study.index.is_unique
    assert adjusted_rand_score(study["recall_clusters"].astype(str), truth["imputed_labels"].astype(str)) > 0.9
    assert list(study["clone_id_size"].dropna()) == list(truth["clone_id_size"].dropna())
    types = set(study["recall_clusters"].dropna())
    b_cells = study["recall_clusters"][(truth["imputed_labels"] == "B").to_numpy()].mode()[0]
    assert "MS4A1" in pd.read_csv("markers.csv", dtype=str).groupby("group")["names"].unique()[b_cells]
    assert set(pd.read_csv("p5_tumour.csv", dtype=str)["mapped_clusters"]) == types
    assert pd.read_csv("abundance.csv")["p_adjusted"].between(0, 1).sum() == len(types)
    assert pd.read_csv("expansion.csv")["p_value"].notna().any()
    assert len(pd.read_csv("tissue_genes.csv")) > 400
    assert all(words in Path("report.html").read_text() for words in ("make-up of each sample", "Predicted expansion"))
    steps = [json.loads(Path(name, "provenance.json").read_text()) for name in ("label", "cluster", "predict")]
    assert len(steps[0]["inputs"]) == 1 + 8 * 4
    assert steps[0]["outputs"]["labelled.h5ad"] == steps[1]["inputs"]["labelled.h5ad"]
    assert steps[1]["outputs"]["clustered.h5ad"] == steps[2]["inputs"]["clustered.h5ad"]
