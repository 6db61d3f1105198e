"""Put a bound of your own under the hammer: here Hoeffding's, for an error in metres."""

import numpy as np

from skhammer.bounds import hammer_log_levels

rng = np.random.default_rng(0)
CEILING = 5.0  # Losses are clipped here, a limit fixed before seeing them.
losses = np.minimum(np.abs(rng.normal(0, np.linspace(1, 2, 30), size=(4000, 30))), CEILING)
means = losses.mean(axis=0)

posterior = np.exp(-means / 0.02)  # Any function of the data will do.
log_levels = hammer_log_levels(posterior, delta=0.05)
drawn = rng.choice(means.size, p=posterior / posterior.sum())  # Once.

bound = means[drawn] + CEILING * np.sqrt(-log_levels[drawn] / (2 * len(losses)))
print(f"Model {drawn}: observed {means[drawn]:.3f} m, at most {np.ceil(bound * 1e3) / 1e3} m")
