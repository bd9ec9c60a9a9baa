import numpy as np
import pytest
from scipy.special import expit

from flsuite.learning.calibration import _KNOTS, _mean


@pytest.mark.parametrize(
    ("rows", "centre", "least", "most"), [(700, 0, 0, 2), (3000, -4, 180, 200)]
)
def test_noise_does_not_make_a_class_look_rare(rows, centre, least, most):
    rng = np.random.default_rng(0)
    nearest = np.abs(rng.normal(centre, 1.7, (rows, 1)) - _KNOTS).argmin(axis=1)
    counts = np.bincount(nearest, minlength=len(_KNOTS))
    noisy = counts + rng.normal(0, 26, (200, 2, len(_KNOTS))).sum(axis=1)
    means = np.array([_mean(expit(_KNOTS), own, 26) for own in noisy])
    assert least <= np.sum((means > 0) & (np.abs(means - 0.5) > 0.3)) <= most
