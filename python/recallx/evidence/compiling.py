"""The first clustering after installing compiles the kernels. A second process does the later half meanwhile.

Numba compiles one kernel at a time in a process, and processes share its cache on disk.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from ..compute.threads import active_threads, kernel
from ..knockoffs.rank_sum import two_group_z
from ..nulls.design import Design
from ..nulls.marginals import fit_marginals
from ..nulls.sampling import draw
from ..preprocess.communities import Louvain
from ..preprocess.ranks import rank_genes
from ..preprocess.thinning import thin
from ..progress import say
from .gap import measure_gap


@kernel
def _witness() -> None:
    """In the cache if any clustering has run since this version was installed."""


@contextmanager
def compiling() -> Iterator[None]:
    first_call = not _witness.signatures
    _witness()
    if not (first_call and _witness.stats.cache_misses):
        yield
        return
    say("Compiling the kernels, which takes some seconds and happens once.")
    if active_threads() == 1 or not sys.executable:
        yield
        return
    paths = filter(None, [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")])  # R carries its own copy
    command, environment = [sys.executable, "-P", "-m", __name__], os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as helper:
        try:
            yield
        finally:
            helper.kill()


def _compile_later_kernels() -> None:
    """In the order in which a clustering needs them."""
    rng, side = np.random.default_rng(0), np.arange(40) < 20
    counts = sp.csr_array(rng.poisson(1, (40, 40)).astype(np.float32))
    Louvain(counts + counts.T, rng)(1)
    measure_gap(rng.normal(size=(40, 2)) + 9 * side[:, None], side)
    design, by_gene = Design.flat(40), thin(counts, np.ones(40), rng).tocsc()
    two_group_z(rank_genes(draw(fit_marginals(by_gene, design, "ZIP"), design, rng)), side)


if __name__ == "__main__":
    _compile_later_kernels()
