"""Train and predict beside scxpand, each with its defaults, on 20,000 simulated T cells by 12,000 genes in a file.

Both validate on the patients that scxpand holds out, and are tested on 8,000 cells of other patients. Prediction uses
scxpand's weights on both sides. Each measurement is a new process, timed after its imports. scxpand gets the better of
0 and 2 loader processes for prediction, and 0 for training, which is also where its memory is least.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import pandas as pd

KINDS = ("logistic", "svm", "lightgbm", "mlp", "autoencoder")
SIMULATE = """
import anndata, recallx
cells = recallx.simulate_t_cells(28_000, 12_000, 42, depth=2300, seed={seed})
cells.X, new = cells.X.astype("float32"), cells.obs["patient"].cat.codes >= 30
anndata.settings.allow_write_nullable_strings = True
cells[~new].write_h5ad("train.h5ad"), cells[new].write_h5ad("test.h5ad")
"""
PEER_TRAIN = """
from scxpand.main import train
from scxpand.linear.linear_params import LinearClassifierParam
from scxpand.linear.linear_trainer import run_linear_training
print("START", flush=True)
if {kind!r} == "svm":  # train() would fit a logistic model
    run_linear_training("scxpand-svm", LinearClassifierParam(model_type="svm"), "train.h5ad")
else:
    train({kind!r}, "train.h5ad", "scxpand-{kind}", num_workers=0)
"""
PEER_PREDICT = """
from scxpand import run_inference
import time
for workers in (0, 0, 2):
    start = time.perf_counter()
    run_inference(data_path="train.h5ad", model_path={model!r}, num_workers=workers)
    seconds = min(time.perf_counter() - start, globals().get("seconds", 1e9))
print("RESULT", seconds)
"""
OWN = """
import json, time, anndata, pandas, recallx, recallx.expansion.training.api
from time import perf_counter as now
held = pandas.read_csv({model!r} + "/dev_patient_ids.csv").iloc[:, 0].tolist()
if {kind!r} in ("mlp", "autoencoder"):
    import torch
def timed(call, *arguments, **options):
    start = now()
    return call(*arguments, verbose=False, **options), now() - start
"""
OWN_TRAIN = """
model, seconds = timed(recallx.train_expansion, "train.h5ad", {kind!r}, validation=held)
model.save("own-{kind}", overwrite=True)
print("RESULT", seconds)
"""
OWN_REST = """
result = {{"predict s": min(timed(recallx.predict_expansion, "train.h5ad", {model!r})[1] for _ in range(3))}}
own, cells = recallx.load_model("own-{kind}"), anndata.read_h5ad("train.h5ad")
cells = cells[(cells.obs["study"].astype(str) + ":" + cells.obs["patient"].astype(str)).isin(held)].copy()
for side, model in [("", own), ("scxpand ", {model!r})]:
    validation, test = (recallx.evaluate_expansion(x, model, verbose=False).metrics for x in (cells, "test.h5ad"))
    result[side + "validation AUROC"] = target = validation.loc["harmonic mean", "AUROC"]
    result |= {{side + "test " + name: test.loc["overall", name] for name in ("AUROC", "calibration_error")}}
reached = own.history["step"][own.history["merit"] >= target]
if len(reached):
    limit = {{"n_trees" if {kind!r} == "lightgbm" else "epochs": int(reached.iloc[0])}}
    result["to its best s"] = timed(recallx.train_expansion, "train.h5ad", {kind!r}, validation=held, **limit)[1]
print("RESULT", json.dumps(result))
"""


def run(python: str, code: str, folder: Path) -> dict[str, Any]:
    """What the code printed as its result, its peak memory, and the seconds to its end and to its last best epoch."""
    found: dict[str, Any] = {}
    start, lines = time.perf_counter(), []
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "cwd": folder}
    with subprocess.Popen([python, "-u", "-c", code], **options) as process:
        for line in process.stdout:
            lines.append(line)
            if line.startswith("START"):
                start = time.perf_counter()
            elif "New best score" in line:
                found["best"] = time.perf_counter() - start
            elif line.startswith("RESULT"):
                found["result"] = json.loads(line[7:])
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("".join(lines[-30:]))
    return found | {"all": time.perf_counter() - start, "MB": usage.ru_maxrss / 2**10}


def compare(kind: str, peer: str, folder: Path) -> dict[str, float]:
    """scxpand's training is kept in the folder, as it takes minutes."""
    record = folder / f"scxpand-{kind}.json"
    if not record.exists():
        record.write_text(json.dumps(run(peer, PEER_TRAIN.format(kind=kind), folder)))
    theirs = json.loads(record.read_text())
    names = {"kind": kind, "model": str(max(folder.glob(f"scxpand-{kind}*/**/data_format.json")).parent)}
    ours = run(sys.executable, (OWN + OWN_TRAIN).format(**names), folder)
    return {
        **run(sys.executable, (OWN + OWN_REST).format(**names), folder)["result"],
        **{"train s": ours["result"], "train MB": ours["MB"]},
        **{"scxpand train s": theirs["all"], "scxpand train MB": theirs["MB"]},
        "scxpand to its best s": theirs.get("best", theirs["all"]),
        "scxpand predict s": run(peer, PEER_PREDICT.format(**names), folder)["result"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("peer_python", help="a Python that has scxpand 0.4.6, pandas 2 and scikit-learn 1.7")
    parser.add_argument("--kinds", nargs="+", default=KINDS, choices=KINDS)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--folder", type=Path, help="to keep the files, and reuse scxpand's training")
    options, rows = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as scratch:
        (folder := (options.folder or Path(scratch)).absolute()).mkdir(exist_ok=True)
        if not (folder / "test.h5ad").exists():
            run(sys.executable, SIMULATE.format(seed=options.seed), folder)
        for kind in options.kinds:
            rows[kind] = compare(kind, options.peer_python, folder)
            print(kind, rows[kind], file=sys.stderr, flush=True)
    print(pd.DataFrame(rows).sort_index(key=lambda names: names.str.removeprefix("scxpand ")).round(3).to_string())


if __name__ == "__main__":
    main()
