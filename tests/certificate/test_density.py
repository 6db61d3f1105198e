import math

import numpy as np
import pytest

from skhammer import Certificate, certificate_table, certify_draw
from tests.helpers import assert_fails, assert_holds, clopper_pearson, kl_inverse


def test_its_figures():
    c = Certificate.from_json(certify_draw(10, 100, 2.0, average_risk=0.12, kl=1.0).to_json())
    c.verify()
    assert c.bound == pytest.approx(clopper_pearson(10, 100, 0.05 / 3 / math.exp(3)))
    assert c.average_bound == pytest.approx(kl_inverse(0.12, (math.log(60) + 5.25) / 100))
    sharp = math.log(60) + 1 + 1.5 * (1 + 1 / math.e)
    assert c.sharp_average_bound == pytest.approx(kl_inverse(0.12, sharp / 100))
    assert "drawn from a density" in str(c)
    assert "held-out" not in str(c) + c.to_markdown()


def test_without_the_averages_and_with_real_losses():
    bare = certify_draw(np.float64(10.5), np.int64(100), -3, k=1, method="chernoff")
    bare.verify()
    assert bare.claim("loss").bound == pytest.approx(kl_inverse(0.105, math.log(40) / 100))
    assert (bare.average_bound, bare.sharp_average_bound) == (1, 1)
    assert "Average" not in str(bare)
    assert "Average bound" not in certificate_table(bare)
    assert "n/a" in certificate_table(bare, columns=["average_bound"])


def test_it_holds():
    """A uniform prior on an interval of 500 cells, and a posterior on the luckiest."""
    best = np.random.default_rng(0).binomial(200, 0.3, (100, 500)).min(axis=1)
    assert_holds([certify_draw(e, 200, math.log(500), delta=0.1).bound < 0.3 for e in best], 0.1)
    assert_fails([certify_draw(e, 200, 0.0, delta=0.1).bound < 0.3 for e in best], 0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_errors": 0.1}, "not a rate"),
        ({"n_errors": 101}, "from 0 to n = 100"),
        ({"n_errors": [1, 2]}, "one number"),
        ({"n": 99.5}, "whole number"),
        ({"log_density": -math.inf}, "finite"),
        ({"log_density": math.nan}, "finite"),
        ({"kl": 1}, "both or neither"),
        ({"kl": -1, "average_risk": 0.1}, "at least 0"),
        ({"k": 0}, "above 0"),
        ({"method": "fractional"}, "one of"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        certify_draw(**{"n_errors": 10, "n": 100, "log_density": 1.0, **options})
