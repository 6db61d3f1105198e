"""Certify one linear classifier drawn from a Gaussian posterior, with no held-out rows.

The prior is fixed before any row is seen, so the same rows fit the posterior and score the draw.
"""

import numpy as np
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression

from skhammer import Certificate, certify_draw


def draw_and_certify(
    X: np.ndarray, y: np.ndarray, rng: np.random.Generator, spread: float = 0.05
) -> tuple[np.ndarray, np.ndarray, Certificate]:
    """Return the posterior's centre, one draw of the weights, and its certificate."""
    direction = LogisticRegression(fit_intercept=False).fit(X, y).coef_[0]
    centre = 2 * direction / np.linalg.norm(direction)
    weights = rng.normal(centre, spread)  # Once.
    margins = np.where(y, 1, -1) * (X @ centre) / np.linalg.norm(X, axis=1)
    certificate = certify_draw(
        n_errors=np.sum((X @ weights > 0) != y),
        n=len(y),
        log_density=np.sum(norm.logpdf(weights, centre, spread) - norm.logpdf(weights)),
        average_risk=np.mean(norm.sf(margins / spread)),
        kl=np.sum((spread**2 + centre**2 - 1) / 2 - np.log(spread)),
    )
    return centre, weights, certificate


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    X = rng.standard_normal((5000, 5))
    y = X @ [2, -1, 0, 1, 0] + 0.5 * rng.standard_normal(5000) > 0
    centre, weights, certificate = draw_and_certify(X, y, rng)
    print(certificate)
