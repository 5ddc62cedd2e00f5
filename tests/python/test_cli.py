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
        ("cluster cells.h5ad -o out.csv --batch-key batch --strategy resolution", "use --strategy merge"),
        ("cluster cells.h5ad -o out.csv --method countsplit --batch-key batch", "has no --use-rep, --batch-key"),
        ("markers cells.h5ad truth T -o out.csv", 'GROUP is "T"'),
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
    assert page.count(" src=") == page.count(' src="data:image/png') == 4
    assert recallx.__version__ in page
