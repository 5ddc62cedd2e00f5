"""Models on disk: our own, scxpand's, and the download of the published ones from a local stand-in for figshare."""

import hashlib
import io
import json
import os
import pickle
import shutil
import subprocess
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlparse

import anndata as ad
import joblib
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import SGDClassifier

import recallx
from recallx.expansion.model import KINDS

SAVED = Path(__file__).parents[1] / "data" / "models" / "v1"


@pytest.mark.parametrize("kind", KINDS)
def test_models_of_format_1_still_open_whole(kind, tmp_path):
    query, expected = ad.AnnData(pd.read_csv(SAVED / "counts.csv", index_col=0)), pd.read_csv(SAVED / "predictions.csv")
    model = recallx.load_model(SAVED / kind)
    found = recallx.predict_expansion(query, model, cells="all", verbose=False)["expansion_probability"]
    np.testing.assert_allclose(found, expected[kind], atol=1e-5)
    assert (model.kind, model.history["kept"].sum(), model.metrics.index[0], len(model.training_cells)) == (
        kind,
        1,
        "overall",
        500,
    )
    model.save(tmp_path / "again")
    assert recallx.load_model(tmp_path / "again").to_files() == model.to_files()


def test_a_model_is_replaced_only_on_request_and_other_files_never(tmp_path):
    recallx.load_model(SAVED / "lightgbm").save(tmp_path)
    (tmp_path / "weights-mine.safetensors").write_text("mine")
    with pytest.raises(recallx.InputError, match="overwrite"):
        recallx.load_model("baseline").save(tmp_path)
    recallx.load_model("baseline").save(tmp_path, overwrite=True)
    assert {file.name for file in tmp_path.iterdir()} == {
        *recallx.load_model("baseline").to_files(),
        "weights-mine.safetensors",
    }
    (tmp_path / "model.json").write_text("{}")
    with pytest.raises(recallx.InputError, match="not a recallx model"):
        recallx.load_model("baseline").save(tmp_path, overwrite=True)


@pytest.mark.parametrize("renames", [0, 1])
def test_a_save_that_is_killed_leaves_the_earlier_model(tmp_path, renames):
    recallx.load_model(SAVED / "svm").save(tmp_path)
    code = f"""
import os, recallx
left, replace = [{renames}], os.replace
def die(*paths):
    left[0] -= 1
    replace(*paths) if left[0] >= 0 else os._exit(9)
model, os.replace = recallx.load_model("baseline"), die
model.save({str(tmp_path)!r}, overwrite=True)"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 9
    assert recallx.load_model(tmp_path).to_files() == recallx.load_model(SAVED / "svm").to_files()
    recallx.load_model("baseline").save(tmp_path, overwrite=True)  # the dead process's lock is no obstacle


def test_saves_at_the_same_time_leave_one_whole_model(tmp_path):
    models = [recallx.load_model(SAVED / kind) for kind in KINDS]
    with ThreadPoolExecutor(len(models)) as pool:
        for _ in range(3):
            list(pool.map(lambda model: model.save(tmp_path, overwrite=True), models))
            assert {file.name for file in tmp_path.iterdir()} == set(recallx.load_model(tmp_path).to_files())
        attempts = [pool.submit(model.save, tmp_path / "new") for model in models]
    assert sum(attempt.exception() is None for attempt in attempts) == 1


def test_a_full_disk_leaves_the_earlier_model_and_nothing_else(tmp_path):
    resource = pytest.importorskip("resource")
    (earlier := recallx.load_model(SAVED / "svm")).save(tmp_path)
    model, limits = recallx.load_model("gene_sets"), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))  # room for the weights, and not for the manifest
    try:
        with pytest.raises(recallx.InputError, match=r"unchanged\. Free some space"):
            model.save(tmp_path, overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == earlier.to_files()


@pytest.mark.parametrize(
    ("pattern", "change", "words"),
    [
        ("*.safetensors", lambda content: content[:-1], "has changed since it was saved"),
        ("model.json", lambda content: content[:99], "cannot be used"),
        ("model.json", lambda content: content.replace(b'"format_version": 1', b'"format_version": 99'), "Upgrade"),
    ],
)
def test_damaged_and_newer_models_are_refused(tmp_path, pattern, change, words):
    file = next(shutil.copytree(SAVED / "mlp", tmp_path / "model").glob(pattern))
    file.write_bytes(change(file.read_bytes()))
    with pytest.raises(recallx.InputError, match=words):
        recallx.load_model(file.parent)


@pytest.fixture
def scxpand_folder(tmp_path):
    """A linear model in scxpand's layout, pickled by the scikit-learn that is installed."""
    (folder := tmp_path / "svm").mkdir()
    estimator = SGDClassifier(random_state=0).fit(np.eye(3), [0, 1, 1])
    joblib.dump(estimator, folder / "model.joblib")
    np.savez(folder / "data_format.npz", genes_mu=np.ones(3), genes_sigma=np.ones(3))
    steps = {"gene_names": list("abc"), "target_sum": 1e4, "use_log_transform": True, "use_zscore_norm": True}
    (folder / "data_format.json").write_text(json.dumps(steps))
    return folder, estimator.coef_[0].tolist()


def test_a_zip_with_numbered_files_loads(scxpand_folder, tmp_path):
    folder, weights = scxpand_folder
    with zipfile.ZipFile(tmp_path / "download.zip", "w") as archive:
        for file in folder.iterdir():
            archive.write(file, f"svm/5770_{file.name}")
    model = recallx.load_model(tmp_path / "download.zip")
    assert (model.kind, model.data_format.clip, model.scorer.tensors["weight"].tolist()) == ("svm", 6, weights)


@pytest.mark.parametrize("name", ["model.joblib", "best_ckpt.pt"])
def test_code_in_a_pickle_is_never_run(scxpand_folder, tmp_path, name):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (scxpand_folder[0] / "model.joblib").unlink()
    with open(scxpand_folder[0] / name, "wb") as file:
        (torch.save if name.endswith(".pt") else pickle.dump)(MakesAFolder(), file)
    with pytest.raises(recallx.InputError, match="mkdir, which no scxpand model needs"):
        recallx.load_model(scxpand_folder[0])
    assert not (tmp_path / "ran").exists()


def test_weights_that_do_not_match_the_parameters_are_refused(reference, tmp_path):
    folder = shutil.copytree(
        reference / "models" / "autoencoder_fork", tmp_path / "model", copy_function=shutil.copyfile
    )
    parameters = json.loads((folder / "parameters.json").read_text())
    (folder / "parameters.json").write_text(json.dumps(parameters | {"encoder_hidden_dims": [24]}))
    with pytest.raises(recallx.InputError, match=r"not those that parameters\.json describes"):
        recallx.load_model(folder)
    with pytest.raises(recallx.InputError, match="several models"):
        recallx.load_model(reference / "models")


@pytest.fixture
def figshare(scxpand_folder, monkeypatch):
    """Answers as figshare's API v2 is documented to. `server.fault` spoils the last file, or the listing."""
    files = [("mlp", f"other{n}", b"") for n in range(120)]
    files += [("svm", f"5770_{file.name}", file.read_bytes()) for file in sorted(scxpand_folder[0].iterdir())]

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url, status, missing = urlparse(self.path), 200, 0
            server.requests += 1
            if url.path == "/articles/30067666/versions/1":
                body = json.dumps({"folder_structure": {str(at): file[0] for at, file in enumerate(files)}}).encode()
                status, body = (202, b"") if server.fault == "listing" else (200, body)
            elif url.path.startswith("/zips/"):
                asked = (url.path, url.query) == ("/zips/articles/30067666/versions/1", "folder_path=svm")
                status, body = (200, server.zip) if asked and server.zip else (404, b"")
            elif url.path.endswith("/files"):
                page, size = (int(parse_qs(url.query)[name][0]) for name in ("page", "page_size"))
                listed = [
                    {
                        "id": at,
                        "name": name,
                        "download_url": f"{address}/{at}",
                        "computed_md5": hashlib.md5(content).hexdigest(),
                    }
                    for at, (_, name, content) in enumerate(files)
                ]
                body = json.dumps(listed[(page - 1) * size : page * size]).encode()
            else:
                _, name, body = files[int(url.path[1:])]
                if name.endswith(".joblib"):
                    if server.fault == "kill":
                        return server.victim.kill()
                    faults = {
                        "202": (202, b"", 0),
                        "403": (403, b"no", 0),
                        "short": (200, body[:9], 99),
                        "wrong": (200, body[::-1], 0),
                    }
                    status, body, missing = faults.get(server.fault, (200, body, 0))
            self.send_response(status)
            self.send_header("Content-Length", str(len(body) + missing))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.fault, server.requests, address = None, 0, f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("RECALLX_FIGSHARE_API", address)
        server.zip = None
        monkeypatch.setenv("RECALLX_FIGSHARE_ZIPS", f"{address}/zips")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_a_published_model_is_downloaded_once(figshare, scxpand_folder):
    assert not recallx.list_models().loc["pan_cancer_svm", "ready"]
    model, requests = recallx.load_model("pan_cancer_svm"), figshare.requests
    assert (model.name, model.scorer.tensors["weight"].tolist()) == ("pan_cancer_svm", scxpand_folder[1])
    recallx.load_model("pan_cancer_svm")
    assert (figshare.requests, recallx.list_models().loc["pan_cancer_svm", "ready"]) == (requests, True)


@pytest.mark.parametrize(
    ("fault", "words"),
    [("listing", "HTTP 202"), ("202", "HTTP 202"), ("403", "HTTP 403"), ("short", "Incomplete"), ("wrong", "MD5")],
)
def test_a_failed_download_explains_and_caches_nothing(figshare, tmp_path, fault, words):
    figshare.fault = fault
    with pytest.raises(recallx.InputError, match=f"(?s){words}.*in a browser.*give the path"):
        recallx.load_model("pan_cancer_svm")
    assert not list((tmp_path / "cache").iterdir())


def zipped(folder, without=None):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for file in folder.iterdir():
            if file.name != without:
                archive.write(file, f"svm/5770_{file.name}")
    return content.getvalue()


def test_the_zip_stands_in_for_the_api_once_it_is_checked(figshare, scxpand_folder, reference, tmp_path):
    figshare.fault, whole = "listing", zipped(scxpand_folder[0])
    for figshare.zip, words in [
        (b"<html>Please wait</html>", "not a zip"),
        (whole[:-30], "zip"),
        (whole.replace(b"10000.0", b"20000.0"), "CRC"),
        (zipped(scxpand_folder[0], without="data_format.npz"), "no file data_format.npz"),
        (zipped(reference / "models" / "logistic"), 'the kind "logistic"'),
    ]:
        with pytest.raises(recallx.InputError, match=f"as a zip .*{words}"):
            recallx.load_model("pan_cancer_svm")
        assert not list((tmp_path / "cache").iterdir())
    figshare.zip = whole
    assert recallx.load_model("pan_cancer_svm").scorer.tensors["weight"].tolist() == scxpand_folder[1]


def test_a_download_that_is_killed_starts_afresh(figshare):
    figshare.fault = "kill"
    figshare.victim = subprocess.Popen([sys.executable, "-c", "import recallx; recallx.load_model('pan_cancer_svm')"])
    assert figshare.victim.wait() < 0
    assert not recallx.list_models().loc["pan_cancer_svm", "ready"]
    figshare.fault = None
    assert recallx.load_model("pan_cancer_svm").kind == "svm"
