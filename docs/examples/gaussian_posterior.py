"""Certify one linear classifier drawn from a Gaussian posterior, with no held-out rows.

The prior is fixed before any row is seen, so the same rows fit the posterior and score the draw.
"""

import numpy as np
from scipy.stats import multivariate_normal
from sklearn.linear_model import LogisticRegression

from skhammer.bounds import pointwise_bound

rng = np.random.default_rng(0)
prior = multivariate_normal(np.zeros(5))
X = rng.standard_normal((5000, 5))
y = X @ [2, -1, 0, 1, 0] + 0.5 * rng.standard_normal(5000) > 0

direction = LogisticRegression(fit_intercept=False).fit(X, y).coef_[0]
posterior = multivariate_normal(2 * direction / np.linalg.norm(direction), 0.05**2)
weights = posterior.rvs(random_state=rng)  # Once.

n_errors = np.sum((X @ weights > 0) != y)
bound = pointwise_bound(n_errors, len(y), posterior.logpdf(weights) - prior.logpdf(weights))
print(f"Observed {n_errors / len(y):.2%}, at most {np.ceil(bound * 1e4) / 1e4:.2%}")
