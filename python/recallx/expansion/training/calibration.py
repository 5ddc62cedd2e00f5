"""From scores to probabilities."""

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import expit

_LEAST_SLOPE, _SLOPE_SD = 1e-3, 0.5
_PATIENT_SD = 1.0  # of a patient's own log-odds of expansion, at the same score
_LIKENESS = 0.01  # the correlation among a patient's cells, so that each patient is worth at most 100


def calibrate(scores: np.ndarray, labels: np.ndarray, patients: np.ndarray) -> tuple[float, float]:
    """Platt's slope and intercept. The slope is drawn towards 1 when cells are few, and never reverses the ranking.

    While the slope is fitted each patient has a random intercept, or one odd patient could flatten every prediction.
    The intercept then makes the mean probability equal the share of expanded cells.
    """
    weights, centred = 1 / (1 + _LIKENESS * np.bincount(patients)[patients]), scores - scores.mean()

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        slope, intercept, own = parameters[0], parameters[1], parameters[2:]
        odds = slope * centred + intercept + own[patients]
        prior = ((slope - 1) / _SLOPE_SD) ** 2 + own @ own / _PATIENT_SD**2
        errors = weights * (expit(odds) - labels)
        line = errors @ centred + (slope - 1) / _SLOPE_SD**2, errors.sum()
        gradient = np.append(line, np.bincount(patients, errors) + own / _PATIENT_SD**2)
        return weights @ (np.logaddexp(0, odds) - labels * odds) + prior / 2, gradient

    start = np.append(1.0, np.zeros(patients.max() + 2))
    bounds = [(_LEAST_SLOPE, None)] + [(None, None)] * (len(start) - 1)
    slope = float(minimize(loss, start, jac=True, bounds=bounds, tol=1e-10).x[0])
    reach = slope * abs(scores).max() + 50
    return slope, brentq(lambda intercept: weights @ (expit(slope * scores + intercept) - labels), -reach, reach)
