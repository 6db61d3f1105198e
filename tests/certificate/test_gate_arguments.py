"""A gate means one thing, can fail, and names its figures by their own subjects."""

import datetime
import itertools
import json
import math
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from skhammer import (
    Certificate,
    HammerGridSearchCV,
    HammerThresholdClassifier,
    certify,
    certify_model,
    certify_predictions,
    transfer_certificate,
)
from skhammer._metrics import METRICS
from skhammer._metrics.measurements import COMES_WITH
from skhammer._metrics.rates import ALL, POSITIVE, Rate
from tests.helpers import Reads, predictions

X, Y = predictions(900)
PRED, OLD = X[:, :2].T.astype(int)
THIRD = np.arange(900) % 3


def calls_in(error):
    """The calls to `claim` that a message spells."""
    return re.findall(r"claim\((?:[^()]|\([^()]*\))*\)", error.value.args[0])


def run(certificate, call):
    return eval(call, {"claim": certificate.claim})


@pytest.mark.parametrize("where", [{}, {"subgroup": 1}])
def test_a_selection_rate_needs_a_side(where):
    certificate = certify_predictions(Y, PRED, metrics="selection_rate_gap", subgroups=THIRD)
    with pytest.raises(ValueError, match="needs a side"):
        certificate.require("selection_rate", 0.9, **where)
    with pytest.raises(ValueError, match="needs a side") as error:
        certificate.claim("selection_rate", **where)
    floor, ceiling = (run(certificate, call) for call in calls_in(error))
    assert (floor.side, ceiling.side) == ("lower", "upper")
    assert floor.subgroup == ceiling.subgroup == where.get("subgroup")
    assert certificate.claim("selection_rate_gap").side == "upper"


def test_so_does_any_rate_with_two_sides(monkeypatch):
    rate = Rate("prevalence", among=ALL, hit=POSITIVE, side="upper", two_sided=True)
    monkeypatch.setitem(METRICS, rate.name, rate)
    with pytest.raises(ValueError, match="needs a side"):
        certify_predictions(Y, PRED, metrics=rate.name).require(rate.name, 0.9)


def test_every_call_that_is_listed_finds_its_claim():
    names = np.array(["a name that is far longer than thirty letters", "b", None])[THIRD]
    certificate = certify_predictions(
        Y, PRED, metrics=["selection_rate_gap", "f1"], subgroups={"site": names}
    )
    with pytest.raises(KeyError) as error:
        certificate.claim("nothing")
    assert {run(certificate, call) for call in calls_in(error)[1:]} == set(certificate.claims)


def test_verify_spells_a_side_too():
    certificate = certify_predictions(None, PRED, metrics="selection_rate")
    document = json.loads(certificate.to_json())
    document["claims"][0]["bound"] = 0.01
    with pytest.raises(ValueError, match=r"claim\('selection_rate', side='upper'\)"):
        Certificate.from_json(json.dumps(document)).verify()


DAYS = [datetime.date(2020, 1, 1), datetime.date(2020, 1, 2)]
VALUES = {
    "text": ["F", "M", None],
    "text like None": ["None", "nan", None],
    "blank": ["F", "M", ""],
    "integers": [0, 1, None],
    "floats": [0.1, 1.0, None],
    "booleans": [False, True, None],
    "dates": [*DAYS, None],
    "times": [datetime.datetime(2020, 1, 1, 6), datetime.datetime(2020, 1, 1, 7), None],
    "none missing": [0, 1, 2],
}


def column_and_uniques(library, values):
    if library == "list":
        return values, set(values)
    if library == "arrow":
        column = pytest.importorskip("pyarrow").array(values)
    elif library == "polars":
        column = pytest.importorskip("polars").Series(values)
    elif library == "nullable":
        column = pd.Series(values).convert_dtypes()
    else:
        column = pd.Series(values, dtype="category" if library == "categorical" else None)
    return column, column.unique()


@pytest.mark.parametrize("in_frame", [False, True])
@pytest.mark.parametrize("kind", VALUES)
@pytest.mark.parametrize(
    "library", ["list", "pandas", "nullable", "categorical", "polars", "arrow"]
)
def test_a_loop_over_unique_values_finds_each_subgroup(library, kind, in_frame):
    sizes = [200, 300, 400]
    values = np.repeat(np.array(VALUES[kind], dtype=object), sizes).tolist()
    column, uniques = column_and_uniques(library, values)
    certificate = certify_predictions(Y, PRED, subgroups={"c": column} if in_frame else column)
    found = []
    for value in uniques:
        if value is None:
            with pytest.raises(ValueError, match="subgroup=None could mean") as error:
                certificate.require("error", 0.5, subgroup=value)
            every_row, missing = (run(certificate, call) for call in calls_in(error))
            assert every_row.n_samples == 900
            found.append(missing.n_samples)
        else:
            found.append(certificate.claim("error", subgroup=value).n_samples)
    assert sorted(found) == sizes


def test_none_is_all_rows_where_it_can_mean_nothing_else():
    whole = certify_predictions(Y, PRED, subgroups=THIRD)
    assert whole.claim("error", subgroup=None) is whole.claims[0]
    sex = np.array(["F", "M", None])[THIRD]
    holed = certify_predictions(Y, PRED, subgroups={"site": THIRD, "sex": sex})
    assert holed.claim("recall", on=1, subgroup=None).n_samples == Y.sum()
    with pytest.raises(ValueError, match=r"subgroup=\('sex', None\)"):
        Certificate.from_json(holed.to_json()).claim("error", subgroup=None)


@pytest.mark.parametrize("value", [math.nan, np.float32("nan"), pd.NA, pd.NaT, "", " "], ids=repr)
def test_spellings_of_the_missing_value(value):
    sex = np.array(["F", "M", None])[THIRD]
    alone = certify_predictions(Y, PRED, subgroups=sex)
    assert alone.claim("error", subgroup=value).subgroup == (None,)
    framed = certify_predictions(Y, PRED, subgroups={"sex": sex})
    for subgroup in value, ("sex", value):
        assert framed.claim("error", subgroup=subgroup).subgroup == ("sex", None)
    with pytest.raises(KeyError):
        certify_predictions(Y, PRED, subgroups=THIRD).claim("error", subgroup=value)


def test_a_blank_that_the_certificate_has_is_itself():
    sex = pd.Categorical(np.array(["F", "", None])[THIRD])
    assert certify_predictions(Y, PRED, subgroups=sex).claim("error", subgroup="").subgroup == ""


@pytest.mark.parametrize("row", [np.array(["F"]), pd.Series(["F"]), ("sex", np.array(["F"]))])
def test_a_row_of_a_frame_is_not_the_missing_value(row):
    certificate = certify_predictions(Y, PRED, subgroups={"sex": np.array(["F", "M", None])[THIRD]})
    with pytest.raises(ValueError, match="subgroup must be one value, or a tuple"):
        certificate.claim("error", subgroup=row)


def every_kind():
    names = [name for name in METRICS if name not in COMES_WITH]
    scores = 0.2 + 0.6 * PRED
    given = {"y_score": scores, "subgroups": THIRD, "baseline": OLD, "baseline_score": 1.0 * OLD}
    everything = certify_predictions(Y, PRED, metrics=names, **given)
    yield everything
    yield Certificate.from_json(everything.to_json())
    yield certify_predictions(Y, PRED, metrics="f1", anytime=True, groups=np.arange(900) // 2)
    yield HammerThresholdClassifier(LogisticRegression(), min_recall=0.8).fit(X, Y).certificate_
    yield HammerGridSearchCV(LogisticRegression(), {}).fit(X, Y).certificate_
    source = certify_model(Reads(0), X, Y)
    yield transfer_certificate(Reads(0), Reads(1), predictions(900, seed=1)[0], certificate=source)


def test_a_limit_that_every_model_meets_is_refused():
    for certificate in every_kind():
        for claim in certificate.claims:
            where = {"on": claim.on, "subgroup": claim.subgroup, "side": claim.side}
            best, worst = (-1 if claim.risk.endswith("difference") else 0), 1
            if claim.side == "lower":
                best, worst = worst, best
            with pytest.raises(ValueError, match="which every model meets"):
                certificate.require(claim.risk, worst, **where)
            with pytest.raises(AssertionError):
                certificate.require(claim.risk, best, **where)


@pytest.mark.parametrize("largest", [0.5, 20])
def test_so_is_a_cost_or_a_loss_from_the_largest_up(largest):
    costs = certify_predictions(Y, PRED, cost_matrix=[[0, 0.1], [largest, 0]], subgroups=THIRD)
    losses = certify(0.9 * largest * (Y != PRED)[:, None], max_loss=largest, size_prior="razor")
    cases = (costs, "cost", {}), (costs, "cost", {"subgroup": 0}), (losses, "loss", {})
    for certificate, risk, where in cases:
        for form in certificate, Certificate.from_json(certificate.to_json()):
            form.require(risk, 0.99 * largest, **where)
            for limit in largest, 1.5 * largest, math.inf:
                with pytest.raises(ValueError, match=f"limit must be from 0 to {largest}"):
                    form.require(risk, limit, **where)


def test_a_difference_of_zero_is_a_limit():
    certificate = certify_predictions(Y, PRED, baseline=OLD, metrics="recall_difference")
    certificate.require("error_difference", 0).require("recall_difference", 0)


def with_codes_as_subgroups(kind, classes):
    """The subgroups have the classes' codes. The second has no false positive, the first many."""
    subgroups = np.arange(900) % 2
    flagged = np.where(subgroups == 1, Y, Y | (X[:, 2] < 0.6))
    y, subgroups = classes[Y], classes[subgroups]
    options = {"metrics": ["false_positive_rate", "error"], "pos_label": classes[1]}
    if kind == "predictions":
        return certify_predictions(y, classes[flagged], subgroups=subgroups, **options)
    model = HammerGridSearchCV(LogisticRegression(), {}, random_state=0, **options)
    if kind == "target":
        model = HammerThresholdClassifier(
            LogisticRegression(), min_recall=0.8, random_state=0, **options
        )
    rows = np.column_stack([flagged, X[:, 2] / 1000])
    return model.fit(rows, y, subgroups=subgroups).certificate_


@pytest.mark.parametrize("classes", [[0, 1], [1, 2], [False, True], ["a", "b"]], ids=str)
@pytest.mark.parametrize("kind", ["predictions", "search", "target"])
def test_on_is_never_a_subgroup(kind, classes):
    negative, positive = classes
    issued = with_codes_as_subgroups(kind, np.array(classes))
    for certificate in issued, Certificate.from_json(issued.to_json()):
        certificate.require("false_positive_rate", 0.15, subgroup=positive)
        with pytest.raises(AssertionError, match="only shown to be at most"):
            certificate.require("false_positive_rate", 0.15, on=positive)
        for risk, on in ("false_positive_rate", negative), ("error", positive):
            with pytest.raises(KeyError, match="on= is only ever a class"):
                certificate.require(risk, 0.15, on=on)


def keys_of(label, subgroup):
    """The keys of one class's recall in one subgroup."""
    labels = np.array([label] * 4)
    certificate = certify_predictions(
        labels, labels, metrics="recall", pos_label=label, subgroups=[subgroup] * 4
    )
    return [key for key in certificate.to_metrics() if re.match("recall.*_in_.*bound", key)][-1]


def test_no_two_subjects_share_a_key():
    long = "x" * 300
    labels = [1, "1", 1.0, "1_0", -1, "-1", True, "True", ">50K", "<=50K", "50K", "a b", "a_b"]
    labels += ["a", "A", "a_in_F", "a_in", "in", "in_F", "+", "*", "é", f"{long}a", f"{long}b"]
    subgroups = ["F", "in_F", "F_in_F", ("in", "F"), ("F",), None, "missing", (None, None)]
    subgroups += [1, "1", 1.5, "1.5", "1_5", (1, 5), ("1", 5), "a b", "a_b", ("a", "b"), "a: b"]
    subgroups += [("a_b", "c"), ("a", "b_c"), ("a", "b", "c"), ("a", None), ("a", "missing")]
    subgroups += ["uncopied rows", "uncopied_rows", ("uncopied", "rows"), f"{long}a", f"{long}b"]
    pairs = [*itertools.product(labels, ["F", "in_F", ("in", "F"), f"{long}a"])]
    pairs += itertools.product(["b", "b_in"], subgroups)
    keys = [keys_of(*pair) for pair in pairs]
    assert len(set(keys)) == len(pairs)
    assert all(re.fullmatch(r"[\w-]{1,250}", key) for key in keys)


@pytest.mark.parametrize(
    ("label", "subgroup", "key"),
    [
        (1, "F", "1_in_F"),
        (-1, 2, "-1_in_2"),
        (1.0, True, "1_0_in_True"),
        ("not_spam", "18-25", "not_spam_in_18-25"),
        ("Yes", ("sex", "F"), "Yes_in_sex_F"),
        (True, ("opt_in", 1), "True_in_opt_in_1"),
        (1, ("sex", None), "1_in_sex_missing"),
        (1, None, "1_in_missing"),
        (1, "uncopied rows", "1_in_uncopied_rows"),
        (">50K", "F", "50K__ea1c533d48d7_in_F"),
    ],
)
def test_keys_are_for_good(label, subgroup, key):
    assert keys_of(label, subgroup) == f"recall_on_{key}_lower_bound"


def test_a_key_does_not_depend_on_the_other_subjects():
    names = np.array(["<5", "=5", ">5"])
    together = certify_predictions(Y, PRED, subgroups=names[THIRD]).to_metrics()
    for code, name in enumerate(names):
        rows = code == THIRD
        alone = certify_predictions(Y[rows], PRED[rows], subgroups=[name] * 300).to_metrics()
        (key,) = (key for key in alone if re.fullmatch("error_in_.*_observed", key))
        assert together[key] == np.mean(Y[rows] != PRED[rows])
