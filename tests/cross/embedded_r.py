"""Runs in a process of its own. Once reticulate has run inside rpy2, their teardown hangs or crashes."""

import numpy as np


def evaluate(code):
    from rpy2 import robjects

    def plain(value):
        if isinstance(value, robjects.ListVector):
            return {name: plain(item) for name, item in value.items()}
        return None if value is robjects.NULL else np.array(value)

    return plain(robjects.r(code))
