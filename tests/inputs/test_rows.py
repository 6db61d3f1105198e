"""Subgroups and groups, and the order of the rows."""

import unicodedata

import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

from skhammer import (
    HammerClassifier,
    RiskMonitor,
    certify,
    certify_model,
    certify_predictions,
    cross_certify,
)
from tests.inputs.helpers import CATEGORICAL, PLAIN, PRED, SOME, N, Says, X, Y

RNG = np.random.default_rng(2)
CITY = RNG.choice(np.array(["New York", "Zürich"], dtype=object), N)
MODEL = Says().fit()
CALLS = {
    "predictions": lambda **columns: certify_predictions(Y, PRED, **columns),
    "model": lambda **columns: certify_model(MODEL, X, Y, **columns),
    "fit": lambda **columns: HammerClassifier(GaussianNB(), cv=2).fit(X, Y, **columns).certificate_,
}


def in_subgroups(certificate):
    return [(c.observed, c.bound) for c in certificate.claims if c.subgroup is not None]


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("argument", ["subgroups", "groups"])
@pytest.mark.parametrize(
    "other", ["new york", "New York ", "New  York", unicodedata.normalize("NFD", "Zürich")]
)
def test_two_spellings(call, argument, other):
    with pytest.raises(ValueError, match=f"{argument} has both") as error:
        CALLS[call](**{argument: np.where(SOME, other, CITY)})
    assert repr(other) in str(error.value)


def test_two_spellings_in_a_frame_or_an_intersection():
    messy = np.where(SOME, "new york", CITY)
    for subgroups in pd.DataFrame({"y": Y, "city": messy}), list(zip(Y, messy, strict=True)):
        with pytest.raises(ValueError, match=r"has both .*New York.* and .*new york"):
            certify_predictions(Y, PRED, subgroups=subgroups)


def test_ids_that_only_look_like_one_number_are_two_groups():
    for names in ("1_12", "11_2"), ("1e2", "100"), ("12345678901234567890", "12345678901234567891"):
        groups = [*names, *(f"id {row // 2}" for row in range(N - 2))]
        assert certify_predictions(Y, PRED, groups=groups).n_samples == N // 2 + 1


@pytest.mark.parametrize("container", CATEGORICAL)
def test_a_categorical_type_declares_two_spellings(container):
    values = np.where(SOME, "new york", CITY)
    certificate = certify_predictions(Y, PRED, subgroups=CATEGORICAL[container](values.tolist()))
    coded = certify_predictions(Y, PRED, subgroups=np.unique(values, return_inverse=True)[1])
    assert in_subgroups(certificate) == in_subgroups(coded)
    if "frame" not in container:
        certificate.verify(y_true=Y, y_pred=PRED, subgroups=values)


@pytest.mark.parametrize("container", [*PLAIN.values(), *CATEGORICAL.values()], ids=range(15))
def test_a_missing_subgroup_in_any_container(container):
    expected = certify_predictions(Y, PRED, subgroups=np.where(SOME, "~", CITY))
    values = np.where(SOME, None, CITY).tolist()
    found = certify_predictions(Y, PRED, subgroups=container(values))
    assert in_subgroups(found) == in_subgroups(expected)


@pytest.mark.parametrize("container", PLAIN)
def test_blank_text_is_the_missing_subgroup(container):
    expected = certify_predictions(Y, PRED, subgroups=np.where(SOME, None, CITY))
    values = np.where(SOME, RNG.choice(np.array(["", " ", None]), N), CITY).tolist()
    found = certify_predictions(Y, PRED, subgroups=PLAIN[container](values))
    assert in_subgroups(found) == in_subgroups(expected)
    with pytest.raises(ValueError, match="groups has a missing value"):
        certify_predictions(Y, PRED, groups=PLAIN[container](np.where(SOME, "", CITY).tolist()))


FRAME = pd.DataFrame({"y": Y, "predicted": PRED, "city": CITY, "score": X[:, 1] + Y})
SHUFFLED = FRAME.sample(frac=1, random_state=0)


@pytest.mark.parametrize(
    ("argument", "column"),
    [("y_pred", "predicted"), ("y_score", "score"), ("subgroups", "city"), ("baseline", "y")],
)
def test_both_ways_out_of_an_index_in_two_orders(argument, column):
    columns = {"y_true": FRAME.y, "y_pred": FRAME.predicted}
    with pytest.raises(ValueError, match=rf"{argument}.loc\[y_true.index\].*to_numpy"):
        certify_predictions(**columns | {argument: SHUFFLED[column]})
    expected = certify_predictions(**columns | {argument: FRAME[column]}).claims
    misnamed = FRAME[column].set_axis(SHUFFLED.index)
    for mended in SHUFFLED[column].loc[FRAME.index], misnamed.to_numpy():
        assert certify_predictions(**columns | {argument: mended}).claims == expected


def test_an_index_in_two_orders_anywhere():
    table = pd.DataFrame(X)
    hammer = HammerClassifier(GaussianNB())
    losses = pd.DataFrame({"a": Y != PRED})
    calls = [
        lambda: RiskMonitor("error", 0.2).update(FRAME.y, SHUFFLED.predicted),
        lambda: hammer.fit(table, Y, sample_weight=SHUFFLED.y + 1),
        lambda: make_pipeline(Normalizer(), hammer).fit(table, SHUFFLED.y),
        lambda: cross_certify(hammer, table, Y, params={"subgroups": SHUFFLED.city}),
        lambda: certify(losses, held_out=losses.sample(frac=1, random_state=0)),
        lambda: certify_predictions(Y, PRED, subgroups={"a": FRAME.city, "b": SHUFFLED.y}),
        lambda: certify_predictions(  # The first index is unlike either of the two.
            FRAME.y.set_axis(FRAME.index + N), FRAME.predicted, subgroups=SHUFFLED.city
        ),
    ]
    for call in calls:
        with pytest.raises(ValueError, match="in another order"):
            call()


def test_an_index_that_was_reset_is_read_by_position():
    part = SHUFFLED[:300]
    for y in part.y, part.y.set_axis(np.arange(300) % 7):
        certificate = certify_predictions(y, part.predicted.reset_index(drop=True))
        assert certificate.empirical_risk == np.mean(part.y != part.predicted)


@pytest.mark.parametrize(
    ("by", "name"), [("y", "labels"), ("predicted", "labels"), ("city", "subgroups")]
)
def test_a_sorted_stream(by, name):
    rows = FRAME.sort_values(by, kind="stable").index[:400]
    calls = [
        lambda rows, **more: certify_predictions(Y[rows], PRED[rows], subgroups=CITY[rows], **more),
        lambda rows, **more: certify_model(MODEL, X[rows], Y[rows], subgroups=CITY[rows], **more),
    ]
    for call in calls:
        with pytest.raises(ValueError, match=f"sorted by their {name}. Shuffle the whole file"):
            call(rows, anytime=True)
        assert call(SHUFFLED.index[:400], anytime=True).guaranteed
        assert call(rows).guaranteed


def test_a_stream_with_no_labels_or_many_classes_is_checked_too():
    with pytest.raises(ValueError, match="sorted by their predictions"):
        certify_predictions(None, np.sort(PRED), metrics="selection_rate", anytime=True)
    y = np.arange(N) // 10
    with pytest.raises(ValueError, match="sorted by their labels"):
        certify_predictions(y, y, anytime=True)


@pytest.mark.parametrize("share", [0.002, 0.05, 0.5])
def test_a_random_stream_is_never_refused(share):
    y = np.random.default_rng(0).random(3000) < share
    for n in [1, 2, 3, *range(10, 3000, 100)]:
        assert certify_predictions(y[:n], y[:n], anytime=True).guaranteed


def test_groups_in_a_stream_must_come_whole():
    groups = np.arange(N) // 30
    y = np.repeat(RNG.integers(2, size=20), 30)  # Long runs of rows, in groups that are shuffled.
    assert certify_predictions(y, y, groups=groups, anytime=True).n_samples == 20
    scattered = RNG.permutation(N)
    for call in (
        lambda rows: certify_predictions(y[rows], PRED[rows], groups=groups[rows], anytime=True),
        lambda rows: certify_model(MODEL, X[rows], y[rows], groups=groups[rows], anytime=True),
    ):
        with pytest.raises(ValueError, match="each group must come whole"):
            call(scattered)


def test_a_group_for_each_row_answers_an_alarm_on_copies_at_no_cost():
    twice = np.tile(np.arange(N), 2)
    table, y, groups = X[twice], Y[twice], np.arange(2 * N)
    with pytest.warns(UserWarning, match="exact copies"):
        doubted = certify_model(MODEL, table, y, metrics="f1")
    declared = certify_model(MODEL, table, y, metrics="f1", groups=groups)
    assert (doubted.guaranteed, declared.guaranteed, declared.unit) == (False, True, "row")
    assert declared.claims == doubted.claims
    declared.require("f1", 0.8).verify(MODEL, table, y, groups=groups)
    with pytest.raises(ValueError, match="Leave groups out"):
        declared.verify(MODEL, table, y, groups=twice)
    scores = FRAME.score.to_numpy()
    by_rows = certify_predictions(Y, PRED, y_score=scores)
    assert certify_predictions(Y, PRED, y_score=scores, groups=groups[:N]) == by_rows
    stream = certify_model(MODEL, table, y, groups=groups, anytime=True)
    assert stream.guaranteed
    plain = certify_predictions(y, PRED[twice], anytime=True)
    assert stream.bound == pytest.approx(plain.bound, rel=1e-3)
