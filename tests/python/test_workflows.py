"""The command line in a pipeline: several samples, files of options, tables and provenance."""

import hashlib
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import typer

import recallx
from recallx import InputError, RecallxWarning, read_samples
from recallx.cli import app, main


@pytest.fixture
def run(monkeypatch, capsys, tmp_path, adata):
    """Runs a command beside two samples with the same barcodes, and their sheet."""
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    for name, cells in {"a": adata[::2].copy(), "b": adata[1::2, ::-1].copy()}.items():
        cells.obs_names = [f"cell{number}" for number in range(cells.n_obs)]
        cells.write_h5ad(f"data/{name}.h5ad")
    Path("data/a.csv").write_text("barcode,gate\ncell1,T\n")
    Path("data/sheet.csv").write_text("Sample,Counts,Metadata,Donor,day\n01,a.h5ad,a.csv,007,0\n02,b.h5ad,,=x,3\n")

    def run(line):
        monkeypatch.setattr(sys, "argv", ["recallx", *shlex.split(line)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, "".join(capsys.readouterr())

    return run


def test_samples_are_joined_by_gene_with_their_cells_apart(run, adata):
    study = read_samples("data/sheet.csv", verbose=False)
    assert (study.X != ad.concat([adata[::2], adata[1::2]]).X).nnz == 0
    assert study.obs.loc[["01_cell1", "02_cell1"], ["sample", "Donor", "day"]].to_dict("list") == {
        "sample": ["01", "02"],
        "Donor": ["007", "=x"],
        "day": [0, 3],
    }
    assert study.obs["gate"].dropna().to_dict() == {"01_cell1": "T"}


def test_genes_go_by_id_and_those_that_a_sample_lacks_are_zeros(tmp_path):
    for name, symbols, ids in [("x", ["A", "B"], ["E1", "E2"]), ("y", ["C", "B2"], ["E3", "E2"])]:
        obs = pd.DataFrame({"sample": ["p", "q" if name == "y" else "p"]}, ["c", "d"])
        cells = ad.AnnData(np.array([[1, 2], [3, 4]]), obs, pd.DataFrame({"gene_ids": ids}, symbols))
        cells.write_h5ad(tmp_path / f"{name}_filtered_feature_bc_matrix.h5ad")
    with pytest.warns(RecallxWarning, match="do not have the same genes"):
        study = read_samples(sorted(tmp_path.iterdir()), verbose=False)
    assert study.to_df().to_dict("list") == {"A": [1, 3, 0, 0], "B": [2, 4, 2, 4], "C": [0, 0, 1, 3]}
    assert list(study.obs["sample"]) == ["x", "x", "y_p", "y_q"]
    assert list(study.obs["sample_original"]) == ["p", "p", "p", "q"]


@pytest.mark.parametrize(
    ("sheet", "words"),
    [
        ("sample,counts\na,a.h5ad\na,b.h5ad", 'Several samples are named "a"'),
        ("sample,counts\na,a.h5ad\nb,./a.h5ad", "given twice"),
        ("sample,counts\na,a.h5ad\nb,c.h5ad", 'c.h5ad", which .* gives for "b"'),
        ("sample,counts\na,a.h5ad\n,b.h5ad", "Sample 2 .* lacks its name"),
        ("sample,counts\na,a.h5ad\nb,mouse.h5ad", "share few genes"),
    ],
)
def test_a_mistake_in_the_sheet_is_named(run, adata, sheet, words):
    ad.AnnData(adata.X, var=pd.DataFrame(index=adata.var_names.str.title())).write_h5ad("data/mouse.h5ad")
    Path("data/sheet.csv").write_text(sheet)
    with pytest.raises(InputError, match=words):
        read_samples("data/sheet.csv", verbose=False)


def test_the_sample_becomes_the_batch(run):
    expected = recallx.find_clusters(read_samples("data/sheet.csv", verbose=False), batch_key="sample", verbose=False)
    for inputs in ("data/sheet.csv", "01=data/a.h5ad 02=data/b.h5ad"):
        assert run(f"cluster {inputs} -o out.h5ad --force")[0] == 0
        found = recallx.ClusterResult.from_anndata(ad.read_h5ad("out.h5ad"))
        assert found.labels.astype(str).to_dict() == expected.labels.astype(str).to_dict()
        assert list(np.atleast_1d(found.settings["batch_key"])) == ["sample"]


def test_several_inputs_stand_before_optional_arguments(run, adata):
    adata.write_h5ad("whole.h5ad")
    Path("truth").mkdir()
    for inputs in ("data/sheet.csv", "01=data/a.h5ad 02=data/b.h5ad"):
        assert run(f"markers {inputs} truth group1 -o {len(inputs.split())}.csv")[0] == 0
    assert Path("1.csv").read_text() == Path("2.csv").read_text()
    assert run("map data/a.h5ad data/b.h5ad whole.h5ad truth -o mapped.csv --tables mapped")[0] == 0
    mapped = pd.read_csv("mapped.csv")
    assert list(mapped["sample"].unique()) == ["a", "b"]
    assert (mapped["mapped_clusters"] == [*adata.obs["truth"][::2], *adata.obs["truth"][1::2]]).mean() > 0.95
    assert "whole.h5ad" in json.loads(Path("mapped/provenance.json").read_text())["inputs"]


def test_every_command_takes_a_file_of_options_and_a_folder_for_tables():
    for command in typer.main.get_command(app).commands.values():
        assert {"config", "tables"} <= {option.name for option in command.params}


def test_the_command_line_outranks_a_section_which_outranks_the_top(run):
    top = 'input = "data/a.h5ad"\nseed = 1\nq = 0.2\nn-top-genes = 700\nquiet = true\n'
    Path("a.toml").write_text(top + '[cluster]\nq = 0.1\nseed = 2\n[predict]\nmodel = "other"')
    assert run("cluster --config a.toml --seed 3 -o out.csv --tables out") == (0, "")
    settings = json.loads(Path("out/provenance.json").read_text())["settings"]
    assert [settings[name] for name in ("seed", "q", "n_top_genes")] == [3, 0.1, 700]


@pytest.mark.parametrize(
    ("line", "config", "words"),
    [
        ("--config a.toml", "sead = 1", 'Did you mean "seed"'),
        ("--config a.toml", "[clusters]\nseed = 1", 'Did you mean "cluster"'),
        ("--config a.toml", "seed = 1.5", "--seed"),
        ("--config a.toml", "seed = [1, 2]", "several values"),
        ("--config a.toml --method countsplit", 'strategy = "merge"', "--strategy has no effect"),
        ("--config none.toml", "", "cannot be read"),
        ("--seed 1 --seed 2", "", "--seed is given 2 times"),
        ("--num-clusters-start 5", "", "no effect without --algorithm kmeans"),
        ("--cells-in rows", "", "--cells-in is for tables"),
        ("data/sheet.csv", "", "beside other inputs"),
        ("--tables data", "", "replace it with --force"),
        ("--tables data --force --metadata data/a.csv", "", "a folder of their own"),
    ],
)
def test_an_option_that_cannot_count_is_refused(run, line, config, words):
    Path("a.toml").write_text(config)
    code, printed = run(f"cluster data/a.h5ad -o out.csv {line}")
    assert (code, words in printed) == (2, True), printed
    assert not Path("out.csv").exists()


def test_a_file_of_a_sample_is_never_an_output(run):
    for output in ("data/a.h5ad", "data/a.csv", "data/sheet.csv"):
        assert "would be lost" in run(f"cluster data/sheet.csv -o {output} --force")[1]


def test_provenance_names_all_that_was_read_and_a_rerun_gives_the_same_bytes(run):
    Path("more.csv").write_text("barcode,Donor\n01_cell0,008\n")
    line = "cluster data/sheet.csv -o out.h5ad --metadata more.csv --tables out --report out.html --seed 4 --n-jobs 1"
    assert run(line)[0] == 0
    first = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    record = json.loads(first[Path("out/provenance.json")])
    assert (record["version"], record["command"], record["seed"]) == (recallx.__version__, f"recallx {line}", 4)
    assert set(record["inputs"]) == {"data/a.h5ad", "data/b.h5ad", "data/a.csv", "data/sheet.csv", "more.csv"}
    assert {"out.h5ad", "out.html", "out/cells.csv", "out/pairs.csv", "out/markers.csv"} <= set(record["outputs"])
    for name, checksum in (record["inputs"] | record["outputs"]).items():
        assert hashlib.sha256(first[Path(name)]).hexdigest() == checksum
    assert record["warnings"][0].startswith('--metadata changes "Donor" for 1 cell')
    elsewhere = os.environ | {"PYTHONPATH": str(Path(recallx.__file__).parents[1]), "PYTHONHASHSEED": "random"}
    subprocess.run([sys.executable, "-m", "recallx", *line.split(), "--force"], env=elsewhere, check=True)
    assert [path for path, content in first.items() if path.read_bytes() != content] == []
