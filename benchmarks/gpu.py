"""Train and predict with the networks on a CUDA GPU and on two CPU threads: 20,000 simulated T cells by 12,000 genes.

Times are of warm calls. The AUROC is on 8,000 cells of other patients.
"""

import time
from collections.abc import Callable
from typing import Any

import pandas as pd
import torch
from sklearn.metrics import roc_auc_score

import recallx

NETWORKS = {
    "MLP": {"kind": "mlp"},
    "autoencoder": {"kind": "autoencoder"},
    "MLP of scxpand's size": {"kind": "mlp", "hidden": [1024, 512, 256, 128, 64]},
}


def timed(call: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return call(*arguments, n_jobs=2, verbose=False, **options), time.perf_counter() - start


def main() -> None:
    print(f"torch {torch.__version__}, {torch.cuda.get_device_name()}")
    cells, rows = recallx.simulate_t_cells(28_000, 12_000, 42, depth=2300), {}
    new = (cells.obs["patient"].cat.codes >= 30).to_numpy()
    train, test = cells[~new].copy(), cells[new].copy()
    for name, settings in NETWORKS.items():
        for device in ("cpu", "cuda"):
            first = timed(recallx.train_expansion, train[::10].copy(), epochs=1, device=device, **settings)[1]
            model, training = timed(recallx.train_expansion, train, device=device, **settings)
            found, on_cpu = (
                timed(recallx.predict_expansion, test, model, cells="all", device=own)[0]["expansion_probability"]
                for own in (device, "cpu")
            )
            rows[name, device] = {
                "warm-up s": first,
                "training s": training,
                "epochs": len(model.history),
                "AUROC": roc_auc_score(test.obs["expansion"] == "expanded", found),
                "prediction s": timed(recallx.predict_expansion, train, model, cells="all", device=device)[1],
                "most from the CPU's": abs(found - on_cpu).max(),
            }
    print(pd.DataFrame(rows).T.to_string(float_format="{:.3g}".format))


if __name__ == "__main__":
    main()
