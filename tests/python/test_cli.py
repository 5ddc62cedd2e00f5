import subprocess
import sys
import time
from pathlib import Path

import anndata as ad
import pandas as pd
import pytest

import recallx
from recallx.cli import main


@pytest.fixture
def run(monkeypatch, capsys, tmp_path, adata):
    """Runs a command beside cells.h5ad, and returns its exit code and all that it printed."""
    monkeypatch.chdir(tmp_path)
    adata.layers["other"], adata.uns["mine"] = adata.X * 2, "kept"
    adata.write_h5ad("cells.h5ad")

    def run(line):
        monkeypatch.setattr(sys, "argv", ["recallx", *line.split()])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize("source", ["cells.h5ad", "cells.zarr", "cells.csv --cells-in rows"])
def test_h5ad_output_has_the_input_and_the_results(run, adata, source):
    adata.write_zarr("cells.zarr")
    adata.to_df().to_csv("cells.csv")
    assert run(f"cluster {source} -o out.h5ad --quiet") == (0, "")
    written, expected = ad.read_h5ad("out.h5ad"), recallx.find_clusters(adata, verbose=False)
    assert (written.X != adata.X).nnz == 0
    assert list(written.obs["recall_clusters"]) == list(expected.labels)
    assert (recallx.ClusterResult.from_anndata(written).W == expected.W).all()
    assert "csv" in source or (written.uns["mine"], written.layers["other"].max()) == ("kept", 2 * adata.X.max())


def test_metadata_comes_from_a_table(run, adata):
    adata.obs[["truth"]].rename(columns={"truth": "TYPE"}).iloc[::-1].to_csv("cells.tsv", sep="\t")
    code, printed = run("check cells.h5ad type --metadata cells.tsv -o out.csv")
    assert (code, "distinct" in printed) == (0, True)
    assert list(pd.read_csv("out.csv", index_col="barcode")["checked_clusters"]) == list(adata.obs["truth"])


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("cluster none.h5ad -o out.csv", "There is no file"),
        ("cluster cells.h5ad -o out.xlsx", "ends in .csv or .h5ad"),
        ("cluster cells.h5ad -o none/out.csv", "not a folder"),
        ("cluster cells.h5ad -o cells.h5ad", "replace it with --force"),
        ("cluster cells.h5ad -o out.csv --null-method nb", '--null-method is "nb"'),
        ("cluster cells.h5ad -o out.csv --keep-gradients --strategy resolution", "use --strategy merge"),
        (
            "cluster cells.h5ad -o out.csv --method countsplit --batch-key batch",
            "--batch-key has no effect with --method countsplit",
        ),
        ("markers cells.h5ad truth T -o out.csv", 'GROUP is "T"'),
        ("markers cells.h5ad truth -o out.csv --all-genes", "--all-genes has no effect without GROUP"),
        ("markers cells.h5ad truth group1 -o out.csv --min-pct 0.1", "--min-pct has no effect with GROUP"),
        ("cluster cells.h5ad -o out.csv --stability 2", "--stability has no effect without --report"),
        ("cut cells.h5ad -o out.csv", "Run recallx cluster first"),
        ("report cells.h5ad -o out.html", "Run recallx cluster first"),
        ("cluster cells.h5ad", "--output"),
    ],
)
def test_mistakes_are_explained_and_write_nothing(run, line, words):
    code, printed = run(line)
    assert code == 2
    assert words in printed
    assert [path.name for path in Path().iterdir()] == ["cells.h5ad"]


def test_files_are_replaced_only_on_request_and_inputs_never_lost(run, adata):
    adata.to_df().to_csv("counts.csv")
    Path("out.csv").write_text("earlier")
    assert run("cluster cells.h5ad -o out.csv")[0] == 2
    assert Path("out.csv").read_text() == "earlier"
    assert run("cluster cells.h5ad -o out.csv --force")[0] == 0
    assert len(pd.read_csv("out.csv")) == adata.n_obs
    assert "would be lost" in run("cluster counts.csv --cells-in rows -o counts.csv --force")[1]
    assert run("cluster cells.h5ad -o cells.h5ad --force")[0] == 0
    assert {"truth", "recall_clusters"} <= set(ad.read_h5ad("cells.h5ad").obs)


def test_a_run_killed_while_it_writes_leaves_the_earlier_file(run):
    Path("out.h5ad").write_text("earlier")
    slow = (
        "import anndata, time; anndata.io.write_elem = lambda *_: time.sleep(60); from recallx.cli import main; main()"
    )
    code = f"import sys; sys.path.insert(0, {str(Path(recallx.__file__).parents[1])!r}); {slow}"
    with subprocess.Popen(
        [sys.executable, "-c", code, "cluster", "cells.h5ad", "-o", "out.h5ad", "--force"]
    ) as process:
        while not list(Path().glob(".out.h5ad.*/out.h5ad")):
            assert process.poll() is None
            time.sleep(0.05)
        process.kill()
    assert Path("out.h5ad").read_text() == "earlier"


def test_the_report_is_self_contained_and_names_stay_text(run, adata):
    adata.obs["odd"] = adata.obs["truth"].cat.rename_categories(["<script>x()</script>", "b", "c"])
    adata.write_h5ad("odd.h5ad")
    assert run("check odd.h5ad odd -o out.csv --report page.html")[0] == 0
    page = Path("page.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;x()" in page
    assert page.count(" src=") == page.count(' src="data:image/png') >= 8
    assert "The cells, by type" in page
    assert recallx.__version__ in page


def test_a_clustered_file_is_cut_described_and_reported(run, adata):
    adata.obs["lane"], adata.obs["score"] = ["a", "b"] * 225, range(450)
    adata.write_h5ad("cells.h5ad")
    options = "--batch-key batch --batch-key lane --covariates score --stability 1"
    assert run(f"cluster cells.h5ad -o out.h5ad {options} --tables first")[0] == 0
    expected = recallx.find_clusters(adata, batch_key=["batch", "lane"], covariates="score", verbose=False)
    stability = recallx.cluster_stability(adata, n_runs=1, verbose=False)["stability"]
    written = ad.read_h5ad("out.h5ad").obs
    for name, column in expected.columns().items():
        assert list(written[name]) == list(column)
    assert list(pd.read_csv("first/cells.csv")) == ["barcode", *expected.columns()]
    assert list(pd.read_csv("first/clusters.csv")["stability"]) == pytest.approx(list(stability))

    assert run("cut out.h5ad --n-clusters 2 -o cut.csv")[0] == 0
    assert list(pd.read_csv("cut.csv", dtype=str)["recall_clusters_cut"]) == list(recallx.cut_clusters(adata, 2))

    code, printed = run("report out.h5ad -o page.html --sample-key lane --tables again")
    assert (code, recallx.methods_paragraph(adata) in printed) == (0, True)
    assert "The make-up of each lane" in Path("page.html").read_text()
    for name in ("clusters", "tree", "pairs", "markers"):
        assert Path(f"again/{name}.csv").read_text() == Path(f"first/{name}.csv").read_text()


def test_markers_of_every_cluster_and_with_samples_as_replicates(run, adata):
    adata.obs["donor"] = list("abcde") * 90
    adata.write_h5ad("cells.h5ad")
    assert run("markers cells.h5ad truth -o all.csv --only-positive --min-pct 0.2 --report all.html")[0] == 0
    expected = recallx.find_all_markers(adata, "truth", only_positive=True, min_pct=0.2, verbose=False)
    pd.testing.assert_frame_equal(pd.read_csv("all.csv"), expected.astype({"group": str}), check_dtype=False)
    assert run("markers cells.h5ad truth group1 group2 --sample-key donor -o pooled.csv")[0] == 0
    expected = recallx.find_markers(adata, "truth", "group1", "group2", sample_key="donor", verbose=False)
    assert len(expected) > 10
    pd.testing.assert_frame_equal(pd.read_csv("pooled.csv", index_col=0), expected, check_dtype=False)


@pytest.fixture
def t_cells(run, cohort):
    cohort.write_h5ad("t.h5ad")
    return cohort


@pytest.mark.filterwarnings("always:.*trained this model")
def test_label_train_predict_evaluate(run, t_cells):
    obs = t_cells.obs
    contigs = pd.DataFrame({"Barcode": obs.index, "Raw_Clonotype_ID": obs["clone_id"]})
    contigs.to_csv("contigs.csv.gz", sep=";", index=False)
    ad.AnnData(t_cells.X, obs[["sample"]], t_cells.var).write_h5ad("bare.h5ad")
    obs[["patient", "study", "tissue_type"]].rename(columns=str.upper).to_csv("cells.csv")
    Path("a.toml").write_text('kind = "lightgbm"\nsplit-by = "patient"\nseed = 5\nn_trees = 3\nnum_leaves = 4')
    for line in [
        "label bare.h5ad contigs.csv.gz -o labelled.h5ad",
        "train labelled.h5ad -o model --metadata cells.csv --config a.toml --seed 1 --set n_trees=9 --report fit.html",
        "predict t.h5ad -o out.csv --model model --cells imputed_labels=CD4,CD8 --report predict.html",
        "evaluate t.h5ad -o metrics.csv --model model --report evaluate.html",
        "cross-validate t.h5ad -o folds.csv --leave-out study",
        "tune t.h5ad -o tuned --kind svm --n-trials 2 --storage sqlite:///secret.db --report tune.html",
        "models model -o copy",
    ]:
        assert run(line)[0] == 0, line
    assert list(ad.read_h5ad("labelled.h5ad").obs["expansion"]) == list(obs["expansion"])
    model = recallx.load_model("copy")
    assert [model.settings[name] for name in ("seed", "n_trees", "num_leaves")] == [1, 9, 4]
    scored = pd.read_csv("out.csv", index_col="barcode")["expansion_probability"].notna()
    assert list(scored) == list(obs["imputed_labels"] != "Treg")
    assert pd.read_csv("metrics.csv").eval("AUROC_low <= AUROC <= AUROC_high")[0]
    assert len(recallx.load_model("tuned").trials) == 2
    assert "secret" not in Path("tune.html").read_text()
    assert [Path(f"{name}.html").read_text().count("<img") for name in ("fit", "predict", "evaluate")] == [2, 1, 3]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("predict cells.h5ad -o out.csv", "0 of the 47 genes"),
        ("predict t.h5ad -o out.csv --cells CD8", "cell_type=CD4,CD8"),
        ("predict t.h5ad -o out.csv --cells imputed_labels=NK", '"imputed_labels" holds "CD4"'),
        ("train t.h5ad -o out --set epochs=many", "whole number"),
        ("train t.h5ad -o out --set epocs=3", 'no setting "epocs"'),
        ("train t.h5ad -o out --config t.h5ad", "not TOML"),
        ("train t.h5ad -o cells.h5ad --force", "not a recallx model"),
        ("tune t.h5ad -o out --storage nosuch://trials", "--storage cannot be opened"),
        ("train cells.h5ad -o out", "Add it with recallx label"),
        ("label t.h5ad A=one.csv two.csv -o out.csv", "sample's name"),
    ],
)
def test_mistakes_with_t_cells(run, t_cells, line, words):
    code, printed = run(line)
    assert (code, words in printed) == (2, True), printed
    assert not list(Path().glob("out*"))


def test_the_demo_clusters_predicts_and_reports(run):
    code, printed = run("demo --report demo.html")
    assert (code, "6 clusters" in printed, 'Evaluation of "gene_sets"' in printed) == (0, True, True)
    assert Path("demo.html").read_text().count("<img") >= 12
