"""Which values can be counts."""

from enum import IntEnum

import numpy as np

from ..compute.threads import kernel


class Fault(IntEnum):
    NONE = 0
    NOT_FINITE = 1
    NEGATIVE = 2
    FRACTIONAL = 3


EXPLANATIONS = {
    Fault.NOT_FINITE: "a missing or infinite value. Replace such values with 0, or drop those cells",
    Fault.NEGATIVE: "a negative value, as scaled or corrected data do. Give raw counts, or name their place with "
    "`layer`",
    Fault.FRACTIONAL: "a value that is not a whole number, as normalised data do. Give raw counts, or name their place "
    "with `layer`. Round estimated counts first",
}


@kernel
def first_fault(values: np.ndarray) -> tuple[int, Fault]:
    """The place of the first value that is no count, and what is wrong with it."""
    faulty = np.int32(0)
    for at in range(len(values)):  # no early exit, so that it is vectorised. The difference is NaN unless it is finite.
        faulty |= np.int32((values[at] < 0) | (values[at] - np.floor(values[at]) != 0))
    if faulty:
        for at, value in enumerate(values):
            if not np.isfinite(value):
                return at, Fault.NOT_FINITE
            if value < 0:
                return at, Fault.NEGATIVE
            if value != np.floor(value):
                return at, Fault.FRACTIONAL
    return 0, Fault.NONE


def are_transformed(values: np.ndarray) -> bool:
    """As by normalising or scaling. A missing value is a fault of raw counts too."""
    return first_fault(values)[1] in (Fault.NEGATIVE, Fault.FRACTIONAL)
