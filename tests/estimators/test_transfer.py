"""``transfer_certificate``: from a certified model to any other that predicts."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.stats import beta
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils import shuffle

from skhammer import (
    Certificate,
    HammerClassifier,
    HammerGridSearchCV,
    HammerSearchCV,
    HammerSelectiveClassifier,
    HammerThresholdClassifier,
    certify,
    certify_model,
    certify_predictions,
    get_certificate,
    transfer_certificate,
)
from tests.helpers import Reads, clopper_pearson, gaffke
from tests.metrics.oracles import corner_levels, two_counts

DELTA = 0.07
ALL, LABELS = make_classification(
    12_000, n_features=6, n_informative=3, class_sep=1.5, random_state=0
)
X, Y, U, TRUTH = ALL[:1000], LABELS[:1000], ALL[1000:1400], LABELS[1000:1400]
OLD, NEW, NEXT = (
    model.fit(ALL[-300:], LABELS[-300:])
    for model in (GaussianNB(), LogisticRegression(), LogisticRegression(class_weight={0: 2}))
)
FINISHED = certify_model(OLD, X, Y, delta=DELTA)


class Copy:
    def __init__(self, model, spell=np.asarray):
        self.model, self.spell = model, spell

    def predict(self, X):
        return self.spell(self.model.predict(X))


def change(old, new, y, level, on=None):
    """Bound the mean change in the error, or in missing one class, over all rows."""
    unknown = np.isnan(y.astype(float))
    losses = np.where(unknown, old != new, 1 * (new != y) - (old != y))
    if on is not None:
        losses = np.where(unknown | (y == on), 1 * (old == on) - (new == on), 0)
        losses = np.where(unknown, np.maximum(losses, 0), losses)
    return 2 * gaffke((losses + 1) / 2, level) - 1


@pytest.mark.parametrize(("swap", "labelled"), [(False, 0), (True, 0.5), (False, 1)])
def test_exact_bounds(swap, labelled):
    first, second = (NEW, OLD) if swap else (OLD, NEW)
    y = np.where(np.arange(400) < 400 * labelled, TRUTH, np.nan)
    direct = certify_model(first, X, Y, delta=DELTA)
    c = transfer_certificate(first, second, U, y if labelled else None, certificate=direct)
    old, new, wrong = first.predict(U), second.predict(U), first.predict(X) != Y
    corners = zip(*corner_levels(2.5**0.5, DELTA), strict=True)
    exact = max(clopper_pearson(wrong.sum(), 1000, a) + change(old, new, y, b) for a, b in corners)
    assert (c.bound, c.delta) == (pytest.approx(exact, rel=1e-8), DELTA)
    for k in 0, 1:
        size, more = np.sum(k == Y), change(old, new, y, DELTA / 40, k)
        share = 1 - clopper_pearson(1000 - size, 1000, DELTA / 80)
        share = share if more > 0 else clopper_pearson(size, 1000, DELTA / 80)
        miss = clopper_pearson(wrong[k == Y].sum(), size, 0.45 * DELTA) + more / share
        assert c.claim("recall", on=k).bound == pytest.approx(1 - miss, rel=1e-8)
    with pytest.raises(KeyError, match=r"claim\('recall', on=0\)"):
        c.claim("recall")
    assert {x.risk for x in c.claims} == {"error", "recall", "precision"}
    c = Certificate.from_json(pickle.loads(pickle.dumps(c)).to_json())
    c.verify(second, U, y if labelled else None, baseline=first)


def test_labels_matter_only_where_the_models_differ():
    differ = OLD.predict(U) != NEW.predict(U)
    ways = TRUTH, np.where(differ, TRUTH, np.nan), np.where(differ, TRUTH, None).tolist(), None
    full, *some, none = (transfer_certificate(OLD, NEW, U, y, certificate=FINISHED) for y in ways)
    assert all(partial_transfer.claims == full.claims for partial_transfer in some)
    assert full.bound < none.bound


@pytest.mark.parametrize("placeholder", [7, 2])
def test_a_label_that_neither_model_has_counts_as_missing(placeholder):
    ways = (np.where(np.arange(400) < 50, TRUTH, marker) for marker in (placeholder, np.nan))
    with pytest.warns(UserWarning, match="None for a missing label"):  # It may be a new class.
        one, other = (transfer_certificate(OLD, NEW, U, y, certificate=FINISHED) for y in ways)
    assert one.claims == other.claims


def test_a_source_that_is_not_the_certified_model():
    source = HammerGridSearchCV(GaussianNB(), {}, random_state=0).fit(X, Y)
    source = pickle.loads(pickle.dumps(source))
    assert transfer_certificate(source, source.best_estimator_, U).guaranteed
    other = HammerGridSearchCV(GaussianNB(), {}, random_state=1).fit(X, Y)
    with pytest.raises(ValueError, match="not the source's own"):
        transfer_certificate(source, NEW, U, certificate=other.certificate_)
    with pytest.warns(UserWarning, match="has changed since it was certified"):
        assert transfer_certificate(source, source.best_estimator_.fit(X, 1 - Y), U).bound == 1


def test_a_few_rows_of_a_large_fit_are_noticed():
    source = HammerClassifier(GaussianNB(), cv=0.5).fit(ALL, LABELS)
    with pytest.warns(UserWarning, match="fitted on"):
        transfer_certificate(source, NEW, ALL[:100])


def test_a_chain():
    once = transfer_certificate(OLD, NEW, U, certificate=FINISHED)
    twice = transfer_certificate(
        NEW, NEXT, U, TRUTH, certificate=Certificate.from_json(once.to_json())
    )
    old, new, last = (model.predict(U) for model in (OLD, NEW, NEXT))
    counts = (np.sum(OLD.predict(X) != Y), 1000), (np.sum(old != new), 400)
    exact = two_counts(*counts, 0.9 * DELTA) + change(new, last, TRUTH, 0.1 * DELTA)
    assert twice.bound == pytest.approx(exact, rel=1e-8)
    Certificate.from_json(twice.to_json()).verify(NEXT, U, TRUTH, baseline=NEW)
    with pytest.raises(ValueError, match="the models differed on"):
        twice.verify(NEXT, U, TRUTH, baseline=OLD)
    with pytest.warns(UserWarning, match="without the source as baseline="):
        twice.verify(NEXT, U, TRUTH)


SOURCES = {
    "classifier": HammerClassifier(GaussianNB(), cv=3),
    "search": HammerSearchCV(GaussianNB(), {}, n_splits=5),
    "grid": HammerGridSearchCV(GaussianNB(), {}),
    "costs": HammerGridSearchCV(GaussianNB(), {}, cost_matrix=[[0, 1], [3, 0]]),
    "f1": HammerGridSearchCV(GaussianNB(), {}, metrics=["f1", "recall"]),
    "by recall": HammerGridSearchCV(GaussianNB(), {}, metrics="recall", pos_label=0),
    "refit": HammerGridSearchCV(GaussianNB(), {}, refit=True),
    "recall": HammerThresholdClassifier(GaussianNB(), min_recall=0.9),
    "false alarms": HammerThresholdClassifier(GaussianNB(), max_false_positive_rate=0.1),
    "precision": HammerThresholdClassifier(FrozenEstimator(OLD), min_precision=0.8),
    "selective": HammerSelectiveClassifier(GaussianNB(), max_error=0.1),
}


@cache
def fitted(name):
    more = {"X_unlabeled": ALL[11_000:11_700]} if name == "refit" else {}
    return clone(SOURCES[name]).set_params(random_state=0).fit(X, Y, **more)


@pytest.mark.parametrize("name", SOURCES)
def test_an_exact_copy_costs_little(name):
    source = fitted(name)
    certified, rows = source.certificate_, ALL[1000:11_000]
    c = Certificate.from_json(transfer_certificate(source, Copy(source), rows).to_json())
    if name in ("grid", "refit", "recall"):
        c.verify(Copy(source), rows, baseline=source)
    assert c.guaranteed
    assert np.mean(source.predict(ALL) != LABELS) < c.claim("error").bound < 0.5
    dropped = "balanced_error", "cost", "answered_error", "coverage"
    carried = [x for x in certified.claims if x.risk not in dropped]
    assert len(c.claims) == len(carried) + ("error" not in {x.risk for x in carried})
    most = {"error": 0.005, "recall": 0.007}
    for before in (certified.claim(x.risk, x.on) for x in carried):
        after = c.claim(before.risk, before.on)
        assert 0 < abs(after.bound - before.bound) < most.get(before.risk, 0.01)
        assert (after.bound > before.bound, after.observed) == (
            before.side == "upper",
            pytest.approx(before.observed),
        )
    assert c.claims[0].risk == (
        certified.claims[0].risk if certified.claims[0] in carried else "error"
    )
    assert "Change to this model" in str(c)


def test_the_error_of_a_threshold_holds_at_any_threshold():
    source = HammerThresholdClassifier(FrozenEstimator(OLD), min_recall=0.9, delta=DELTA).fit(X, Y)
    errors = np.sum(source.predict(X) != Y)
    a, b = corner_levels(2.5**0.5, DELTA)
    exact = np.max(clopper_pearson(errors, 998, a / 1001**2) + clopper_pearson(0, 400, b))
    assert transfer_certificate(source, source, U).claim("error").bound == pytest.approx(exact)
    inner = transfer_certificate(source, source.estimator_, U)  # Which has no threshold.
    assert inner.claims[0].bound < np.mean(OLD.predict(ALL[LABELS == 1]))
    with pytest.raises(ValueError, match="not its estimator_"):
        transfer_certificate(source.estimator_, NEW, U, certificate=source.certificate_)


def test_a_search_outside_and_caveats_are_kept():
    outer = GridSearchCV(HammerGridSearchCV(GaussianNB(), {}), {"random_state": [0, 1]}, cv=2).fit(
        X, Y
    )
    c = transfer_certificate(outer, Copy(outer), U)
    assert (c.n_choices, c.bound > get_certificate(outer).bound) == (2, True)
    leaky = make_pipeline(StandardScaler(), HammerClassifier(GaussianNB())).fit(X, Y)
    with pytest.warns(UserWarning, match="learnt from the held-out rows"):
        c = transfer_certificate(leaky, NEW, U)
    c.verify()
    assert (c.guaranteed, c.bound < 1, c.caveats) == (False, True, leaky[-1].certificate_.caveats)


@pytest.mark.parametrize(
    "rows", [X, X[::-2], pd.DataFrame(X.astype(np.float32)).to_numpy(), np.vstack([X, U])]
)
def test_the_rows_of_the_fit_are_noticed(rows):
    source = make_pipeline(
        FunctionTransformer(np.negative), HammerClassifier(GaussianNB(), cv=3)
    ).fit(X, Y)
    with pytest.warns(UserWarning, match="X has rows that the estimator was fitted on"):
        assert not transfer_certificate(source, NEW, rows).guaranteed


def test_other_certificates_of_a_finished_model():
    by_column = certify_predictions(Y, OLD.predict(X), delta=DELTA)
    expected = transfer_certificate(OLD, NEW, U, certificate=FINISHED)
    assert transfer_certificate(OLD, NEW, U, certificate=by_column).claims == expected.claims
    by_losses = certify((OLD.predict(X) != Y)[:, None], size_prior="razor", delta=DELTA)
    (claim,) = transfer_certificate(OLD, NEW, U, certificate=by_losses).claims
    assert claim.bound == pytest.approx(expected.bound, rel=1e-12)
    with pytest.warns(UserWarning, match=r"describes GaussianNB\(\), but the source is Logistic"):
        transfer_certificate(NEW, OLD, U, certificate=FINISHED)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"certificate": None}, "certificate must be the source's Certificate"),
        ({"model": "model.onnx"}, "model must be a fitted model"),
        ({"model": Copy(NEW, lambda x: x.astype(str))}, "model has '0', and the source has 0"),
        ({"model": Copy(NEW, lambda x: x + 0.5)}, "no class label"),
        ({"y": np.where(np.arange(400) < 9, -1, TRUTH)}, "label -1, which seems to mark"),
        ({"y": np.where(np.arange(400) < 9, np.nan, TRUTH + 1)}, "do not match those of y"),
        ({"y": TRUTH[1:]}, "inconsistent numbers.*give None as the label"),
        ({"X": U[:0]}, "X has no rows"),
        ({"source": FINISHED}, "source is a Certificate"),
        ({"y": np.where(TRUTH, "a", None)}, "do not match those of y"),
        ({"certificate": certify_model(OLD, X, Y, groups=np.arange(1000) // 2)}, "on groups"),
        ({"certificate": certify_predictions(Y, y_score=X[:, 0])}, "bounds no error rate"),
        ({"certificate": certify_predictions(Y.astype(str), Y.astype(str))}, "of its certificate"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        transfer_certificate(
            **{"source": OLD, "model": NEW, "X": U, "certificate": FINISHED} | options
        )


def caveat_of(message, *arguments, **options):
    """Return a transfer that must warn, and lose its guarantee."""
    with pytest.warns(UserWarning, match=message):
        c = transfer_certificate(*arguments, **options)
    assert not c.guaranteed
    return c


def test_a_successor_that_refits_a_step_of_the_source():
    source = HammerGridSearchCV(make_pipeline(PCA(3), GaussianNB()), {}, random_state=0).fit(X, Y)
    shares = make_pipeline(source.best_estimator_[0], LogisticRegression())
    caveat_of("has changed since it was", source, shares.fit(ALL[-50:], LABELS[-50:]), U, TRUTH)


@pytest.mark.parametrize("name", ["grid", "refit"])
def test_a_hammers_certificate_needs_its_own_model(name):
    hammer = fitted(name)
    options = {"certificate": hammer.certificate_}
    assert transfer_certificate(hammer, NEW, U, **options).guaranteed
    assert transfer_certificate(hammer.best_estimator_, NEW, U, **options).guaranteed
    caveat_of("Pass the certified model first", NEW, hammer, U, TRUTH, **options)


@pytest.mark.parametrize("name", SOURCES)
def test_only_the_rows_that_differ(name):
    source, rows, y = fitted(name), ALL[1000:11_000], LABELS[1000:11_000]
    differ = source.predict(rows) != NEW.predict(rows)
    caveat_of("at best by these labels|predicts one class", source, NEW, rows[differ], y[differ])


def test_only_the_rows_that_differ_later_in_a_chain():
    weak = LogisticRegression(class_weight={0: 8}).fit(ALL[-300:], LABELS[-300:])
    once = transfer_certificate(OLD, weak, U, TRUTH, certificate=FINISHED)
    rows, y = ALL[1400:11_000], LABELS[1400:11_000]
    differ = weak.predict(rows) != NEW.predict(rows)
    c = caveat_of("at best by these labels", weak, NEW, rows[differ], y[differ], certificate=once)
    whole = transfer_certificate(weak, NEW, rows, y, certificate=once)
    assert (whole.guaranteed, c.bound < whole.bound) == (True, True)


@pytest.mark.parametrize("name", ["classifier", "grid", "refit", "recall", "selective"])
def test_rows_from_another_population(name):
    source, rows = fitted(name), ALL[1000:3000]
    caveat_of("predicts one class on", source, NEW, rows[source.predict(rows) == 1])


def test_the_rows_of_the_fit_are_noticed_by_the_names_of_their_columns():
    frame = pd.DataFrame(X).add_prefix("x")
    by_name = make_pipeline(make_column_transformer(("passthrough", list(frame))), GaussianNB())
    source = HammerGridSearchCV(by_name, {}, cv=3, random_state=0).fit(frame, Y)
    for rows in frame, frame.iloc[:, ::-1], frame.assign(label=0):
        caveat_of("fitted on", source, source, rows)


@pytest.mark.slow
@pytest.mark.parametrize("name", SOURCES)
@pytest.mark.parametrize("digits", [0, 8])
@pytest.mark.filterwarnings("ignore:.*exact copy among the training rows")
def test_fresh_rows_raise_no_alarm(name, digits):
    for seed in range(8):
        rows, y = shuffle(ALL[:11_000].round(digits), LABELS[:11_000], random_state=seed)
        more = {"X_unlabeled": rows[-1000:]} if name == "refit" else {}
        source = clone(SOURCES[name]).set_params(random_state=seed)
        source.fit(rows[:1500], y[:1500], **more)
        carried = transfer_certificate(source, NEW, rows[1500:6000], y[1500:6000])
        assert carried.caveats == source.certificate_.caveats
        assert certify_model(source, rows[1500:6000], y[1500:6000]).guaranteed


class Remembers(GaussianNB):
    def _note(self, X):
        vars(self).setdefault("sizes_", []).append(len(X))

    def predict(self, X):
        self._note(X)
        return super().predict(X)


def test_its_own_predictions_do_not_change_the_source():
    source = HammerGridSearchCV(Remembers(), {}, random_state=0).fit(X, Y)
    assert transfer_certificate(source, NEW, U).guaranteed


def test_the_rows_that_certified_the_source_get_a_union_bound():
    """Corners need two independent samples. The oracle splits delta into 0.9 and 0.1."""
    labels = np.arange(1000) % 2
    wrong = np.arange(1000) < 100
    differ = np.arange(1000) >= 970
    rows = np.column_stack([labels ^ wrong, labels ^ wrong ^ differ, np.arange(1000)])
    source = certify_model(Reads(0), rows, labels)
    carried = transfer_certificate(Reads(0), Reads(1), rows, certificate=source)
    expected = beta.isf(0.045, 101, 900) + beta.isf(0.005, 31, 970)
    assert carried.guaranteed
    assert carried.bound == pytest.approx(expected, rel=1e-9)
    reopened = Certificate.from_json(carried.to_json())
    reopened.verify(Reads(1), rows, baseline=Reads(0))
