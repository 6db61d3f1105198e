"""A fitted hammer knows the rows of its own fit, and takes no others for them."""

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.frozen import FrozenEstimator
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skhammer import HammerGridSearchCV, certify_model, transfer_certificate
from tests.helpers import noisy_copies

ALL, LABELS = make_classification(1200, n_features=4, random_state=0)
X, Y, FRESH, TRUTH = ALL[:400], LABELS[:400], ALL[400:], LABELS[400:]


def search(model, **options):
    return HammerGridSearchCV(model, {}, cv=3, random_state=0, **options)


@pytest.mark.parametrize(("rows", "refit"), [(np.arange(400)[::-1], True), (np.arange(100), False)])
def test_in_any_order(rows, refit):
    model = search(GaussianNB(), refit=refit).fit(X, Y, X_unlabeled=FRESH if refit else None)
    with pytest.warns(UserWarning, match="fitted or chosen on these very rows"):
        assert not certify_model(model, X[rows], Y[rows]).guaranteed


@pytest.mark.parametrize(
    "wrap",
    [
        lambda frozen: frozen,
        lambda frozen: make_pipeline(FunctionTransformer(), frozen),
        CalibratedClassifierCV,
    ],
)
def test_frozen_at_any_depth(wrap):
    outer = search(wrap(FrozenEstimator(search(GaussianNB()).fit(X, Y))))
    with pytest.warns(UserWarning, match="hammer estimator that was fitted or chosen on"):
        assert not outer.fit(X[::-1], Y[::-1]).certificate_.guaranteed
    assert outer.fit(FRESH, TRUTH).certificate_.guaranteed
    with pytest.warns(UserWarning, match="fitted or chosen on these very rows"):
        assert not certify_model(outer, X[::-1], Y[::-1]).guaranteed


def test_rows_that_repeat_by_chance_are_known_as_a_whole():
    rng = np.random.default_rng(0)
    rows, fresh = (noisy_copies(rng, 3000, [0.1, 0.3]) for _ in range(2))
    model = search(GaussianNB()).fit(*rows)
    with pytest.warns(UserWarning, match="fitted or chosen on these very rows"):
        assert not certify_model(model, *rows).guaranteed
    assert certify_model(model, *fresh).guaranteed


def scores_of(rows, model):
    return model.predict_proba(rows)


def test_frozen_among_the_arguments_of_a_step():
    frozen = FrozenEstimator(search(GaussianNB()).fit(X, Y))
    step = FunctionTransformer(scores_of, kw_args={"model": frozen})
    outer = search(make_pipeline(step, GaussianNB()))
    with pytest.warns(UserWarning, match="hammer estimator that was fitted or chosen on"):
        assert not outer.fit(X, Y).certificate_.guaranteed
    assert outer.fit(FRESH, TRUTH).certificate_.guaranteed


@pytest.mark.parametrize("seed", range(3))
def test_fresh_rows_of_another_population_are_not_its_own(seed):
    """Rows repeat in a corner of the space, and only that corner is certified."""
    rng = np.random.default_rng(seed)

    def sample(share):
        rows = rng.uniform(0, 100, (1500, 2))
        corner = rng.random(1500) < share
        rows[corner] = rng.integers(0, 25, (corner.sum(), 2))
        return rows, rng.integers(2, size=1500)

    model = search(GaussianNB()).fit(*sample(0.1))
    assert not any("fitted or chosen" in x for x in certify_model(model, *sample(0.5)).caveats)


class Image:
    """Its address is its place in a list, as if it took that of an image that was freed."""

    def __init__(self, pixels, address):
        self.pixels, self.address = pixels, address

    def __repr__(self):
        return f"<Image at 0x{self.address:x}>"


def as_images(rows):
    return [Image(row, address) for address, row in enumerate(rows)]


def pixels_of(images):
    return np.array([image.pixels for image in images])


def test_objects_are_known_by_their_state_and_not_their_address():
    model = search(make_pipeline(FunctionTransformer(pixels_of), GaussianNB()))
    model.fit(as_images(X), Y)
    assert transfer_certificate(model, model, as_images(FRESH)).guaranteed
    with pytest.warns(UserWarning, match="fitted or chosen on these very rows"):
        certify_model(model, as_images(X)[::-1], Y[::-1])
