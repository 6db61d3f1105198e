"""The usual practice, to compare with: one fit, and an exact bound on a holdout."""

from collections.abc import Sequence

import numpy as np

from .. import _validation as validation
from .._certificate.draw import DrawRule
from .._data.splits import Splits
from .._fitting.candidates import expand
from .._fitting.pool import Models, Pool, Tuner
from .._fitting.schedules import product_schedule
from .._stats.size_priors import CountPrior
from .._typing import Classifier, RandomStateLike
from .base import BaseHammer, FitCall, check_metrics


class Holdout(BaseHammer):
    """A pool of one member, whose level is delta itself. It is never stored."""

    n_jobs = None
    verbose = 0

    def __init__(
        self,
        estimator: Classifier,
        *,
        holdout_size: float = 0.4,
        metrics: str | Sequence[str] | None = None,
        pos_label: object = None,
        delta: float = 0.05,
        random_state: RandomStateLike = None,
    ) -> None:
        self.estimator = estimator
        self.holdout_size = holdout_size
        self.metrics = metrics
        self.pos_label = pos_label
        self.delta = delta
        self.random_state = random_state

    def _fit(self, call: FitCall) -> None:
        rule = DrawRule(validation.check_delta(self.delta), CountPrior([1]), np.ones(1))
        share = validation.check_share("holdout_size", self.holdout_size)
        candidates = expand(call.estimators, [{}])
        data = self._check_data(call, candidates)
        requested = check_metrics(self.metrics, data, candidates)
        data = data.asking(requested, self.pos_label)
        splits = Splits(share, data, call.seed)
        schedule = product_schedule(candidates, np.ones(1), splits, call.seed)
        pool = Pool(candidates, schedule, Tuner(raises=True), Models())
        pool.fit(data, self.n_jobs, self.verbose)
        method = data.metrics.method(data.metrics.lead)
        draw = rule.draw(pool.scored(data.metrics.lead, method, rule.size_prior), call.seed)
        self._certify(pool, data, draw, {})
