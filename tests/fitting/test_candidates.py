import itertools

import numpy as np
import pytest
import sklearn
from scipy.stats import uniform
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import ParameterSampler
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC

from skhammer._fitting.candidates import expand
from tests.helpers import Spy


@pytest.mark.parametrize(
    "container", [iter, np.array, lambda models: dict(enumerate(models)).values()]
)
def test_estimators_from_any_iterable(hammer, data, container):
    models = [SVC(), GaussianNB()]
    model = hammer(container(models))
    assert "Hammer" in repr(model)
    assert sklearn.utils.get_tags(model).estimator_type == "classifier"
    assert model.fit(*data).certificate_ == hammer(models).fit(*data).certificate_


def test_a_generator_is_routed_to_and_can_be_used_once(hammer, data):
    with sklearn.config_context(enable_metadata_routing=True):
        model = hammer(Spy().set_fit_request(note="memo") for _ in range(2))
        assert model.fit(*data, memo="hello").estimator_.note_ == "hello"
    with pytest.raises(ValueError, match="only once"):
        model.fit(*data)


def test_a_fitted_ensemble_is_one_estimator_and_a_set_has_no_order(hammer, data):
    forest = RandomForestClassifier(2).fit(*data)
    assert set(hammer(forest).fit(*data).pool_results_["estimator"]) == {"RandomForestClassifier"}
    with pytest.raises(ValueError, match="list of them"):
        hammer({SVC(), GaussianNB()}).fit(*data)


def test_points_from_a_generator_of_grids_or_a_sampler(hammer, data):
    listed = hammer(SVC(), {"C": [1, 2]}).fit(*data).certificate_
    assert hammer(SVC(), ({"C": [c]} for c in (1, 2))).fit(*data).certificate_ == listed
    sampler = ParameterSampler({"C": uniform(1, 9)}, 3)
    first, again, other = (hammer(SVC(), sampler, random_state=s).fit(*data) for s in (0, 0, 1))
    assert first.estimator_.C == again.estimator_.C != other.estimator_.C
    assert sampler.random_state is None


def test_endless_candidates_are_refused(hammer, data):
    with pytest.raises(ValueError, match="limit is 1,000,000"):
        hammer(itertools.repeat(SVC())).fit(*data)
    with pytest.raises(ValueError, match="limit is 1,000,000"):
        expand([SVC()], itertools.repeat({"C": 1}))
