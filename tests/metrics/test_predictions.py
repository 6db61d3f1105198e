"""``certify_predictions`` on columns as people have them, and all that a certificate then does."""

import io
import json
import pickle
import re
import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from skhammer import (
    Certificate,
    CertificateDisplay,
    certificate_table,
    certify_model,
    certify_predictions,
)
from skhammer._metrics import METRICS
from skhammer._metrics.measurements import COMES_WITH

RNG = np.random.default_rng(0)
X = RNG.normal(size=(900, 3))
Y = (X[:, 0] + X[:, 1] + RNG.normal(size=900) > 0.5).astype(int)
MODEL, BASELINE = (LogisticRegression().fit(X[:n], Y[:n]) for n in (300, 60))
X, Y = X[300:], Y[300:]
PRED, SCORE, OLD = MODEL.predict(X), MODEL.predict_proba(X)[:, 1], BASELINE.predict(X)
SEX, GROUPS = np.where(X[:, 1] > 0.3, "F", "M"), np.arange(600) // 3
NAMES = [name for name in METRICS if name not in COMES_WITH]
SOME = ["f1", "roc_auc", "brier", "balanced_accuracy"]


def figures(c):
    return np.array([(x.observed, x.bound, x.n_samples) for x in c.claims])


@pytest.mark.parametrize("groups", [None, GROUPS], ids=["rows", "groups"])
@pytest.mark.parametrize("name", NAMES)
def test_every_metric_works_everywhere(name, groups):
    given = {"subgroups": SEX, "groups": groups}
    compares = name.endswith("difference")
    columns = {"y_pred": PRED, "y_score": SCORE, "baseline": OLD if compares else None, **given}
    baseline = BASELINE if compares else None
    if name == "roc_auc_difference":
        columns["baseline_score"] = BASELINE.predict_proba(X)[:, 1]
    made = certify_predictions(Y, metrics=name, **columns)
    c = Certificate.from_json(made.to_json())
    assert c == made == pickle.loads(pickle.dumps(made))
    by_model = certify_model(MODEL, X, Y, metrics=name, baseline=baseline, **given)
    assert by_model.claims == c.claims
    if groups is None:
        by_model.verify(y_true=Y, **columns)
    else:
        c.verify(MODEL, X, Y, baseline=baseline, **given)

    lead = c.claims[0]
    assert (lead.risk, c.claim(name, side=lead.side)) == (name, lead)
    asked = [x for x in c.claims if x.risk == name and x.family not in ("classes", "precisions")]
    for claim in asked:
        if claim.bound != 0:  # A gap may be shown to be at least 0, which is no limit.
            c.require(name, claim.bound, subgroup=claim.subgroup, side=claim.side)
    last = asked[-1]
    if last.observed != last.bound:
        halfway = (last.observed + last.bound) / 2
        with pytest.raises(AssertionError, match=r"More (row|group)s could help: about \d"):
            c.require(name, halfway, subgroup=last.subgroup, side=last.side)
    for text in str(c), c._repr_html_().replace("&#x27;", "'"), c.to_markdown():
        assert METRICS[name].wording in text
    assert name in certificate_table(c, format="csv")
    assert lead.bound in c.to_metrics().values()


@pytest.mark.parametrize("name", ["roc_auc", "recall_gap", "balanced_accuracy", "brier"])
def test_the_advice_is_about_right(name):
    options = {"y_pred": PRED, "y_score": SCORE}
    if name == "recall_gap":
        options["subgroups"] = SEX
    once, tiled = (
        certify_predictions(
            np.tile(Y, k), metrics=name, **{x: np.tile(v, k) for x, v in options.items()}
        )
        for k in (1, 5)
    )
    with pytest.raises(AssertionError) as error:
        once.require(name, tiled.bound, side=tiled.claims[0].side)
    assert 2800 < int(re.search(r"about ([\d,]+)", str(error.value))[1].replace(",", "")) < 4500


def test_the_plot_has_every_claim():
    plt = pytest.importorskip("matplotlib.pyplot")
    few = {"y_score": SCORE[:100], "subgroups": SEX[:100], "baseline": OLD[:100]}
    c = certify_predictions(Y[:100], PRED[:100], metrics=NAMES, baseline_score=X[:100, 0], **few)
    labels = [tick.get_text() for tick in CertificateDisplay(c).plot().ax_.get_yticklabels()]
    plt.close("all")
    assert len(labels) == len(c.claims) - 2  # A recall and a precision are claimed twice.
    assert sum(label.startswith("Recall gap on 1") for label in labels) == 2


def as_polars(values):
    return pytest.importorskip("polars").Series(values.tolist())


@cache
def plain_figures():
    return figures(certify_predictions(Y, PRED, y_score=SCORE, metrics=["f1", "brier"]))


CONTAINERS = {
    "list": np.ndarray.tolist,
    "tuple": tuple,
    "column": lambda values: values.reshape(-1, 1),
    "objects": lambda values: values.astype(object),
    "series": pd.Series,
    "nullable": lambda values: pd.Series(values).convert_dtypes(),
    "categorical": lambda values: pd.Series(values, dtype="category"),
    "frame": pd.DataFrame,
    "polars": as_polars,
}


@pytest.mark.parametrize("labels", [["ham", "spam"], [False, True], [-1.0, 1.0]], ids=str)
@pytest.mark.parametrize("container", CONTAINERS)
def test_any_container_and_any_labels(container, labels):
    wrap, names = CONTAINERS[container], np.array(labels)
    columns = {"y_true": wrap(names[Y]), "y_pred": wrap(names[PRED]), "y_score": wrap(SCORE)}
    c = certify_predictions(**columns, metrics=["f1", "brier"], pos_label=labels[1])
    assert np.array_equal(figures(c), plain_figures())
    assert c.claim("f1").on == labels[1]
    if labels[1] == "spam":
        c.verify(**columns)


@pytest.mark.parametrize("digits", [0, 2, 17])
def test_the_order_of_the_rows_is_of_no_account(digits):
    frame = pd.DataFrame({"y_true": Y, "y_pred": PRED, "y_score": SCORE.round(digits)})
    frames = frame, frame.sort_values("y_score"), frame.sort_values(["y_true", "y_score"])[::-1]
    first, *others = (figures(certify_predictions(**frame, metrics=SOME)) for frame in frames)
    assert all(np.allclose(first, other, rtol=1e-12, atol=0) for other in others)


def test_scores_alone_or_for_each_class():
    c = certify_predictions(Y, y_score=SCORE)
    assert [x.risk for x in c.claims] == ["roc_auc"]
    assert certify_predictions(Y, y_score=MODEL.predict_proba(X)).claims == c.claims
    other = certify_predictions(Y, y_score=MODEL.predict_proba(X), pos_label=0)
    assert other.claims[0].bound == pytest.approx(c.claims[0].bound)
    both = certify_predictions(Y, PRED, y_score=SCORE)
    assert (both.claims[0].risk, both.claim("roc_auc").bound) == ("error", c.claims[0].bound)
    c.verify(y_true=Y, y_score=SCORE)
    c.verify(MODEL, X, Y)
    one_class = certify_predictions([1] * 9, y_score=range(9), labels=[0, 1])
    assert (one_class.claims[0].bound, np.isnan(one_class.empirical_risk)) == (0, True)


def test_labels_order_the_costs():
    costs = np.array([[0, 1], [5, 0]])
    sorted_ = certify_predictions(Y, PRED, cost_matrix=costs)
    assert certify_predictions(Y, PRED, cost_matrix=costs[::-1, ::-1], labels=[1, 0]) == sorted_
    assert sorted_.method == "gaffke"


def with_one(values, value):
    return [*values[:7], value, *values[8:]]


WORDS = np.array(["no", "yes"])
BAD = [
    ({"y_pred": PRED.astype(str)}, "y_true has 0, and y_pred has '0'.*one type"),
    ({"y_true": with_one(Y.tolist(), "1")}, "y_true mixes int and str"),
    ({"y_true": WORDS[Y]}, r"y_pred has the labels \[0, 1\], which do not match those of y_true"),
    ({"y_true": Y + 1}, "which do not match those of y_true"),
    ({"y_true": WORDS[Y], "y_pred": np.char.title(WORDS[PRED])}, "'no', and y_pred has 'No'"),
    ({"y_true": with_one(WORDS[Y], "yes "), "y_pred": WORDS[PRED]}, "both 'yes' and 'yes '"),
    ({"y_true": np.char.add(WORDS[Y], "."), "y_pred": WORDS[PRED]}, "list every class in labels="),
    ({"y_true": Y == 1, "y_pred": (PRED == 1).astype(str)}, "False, and y_pred has 'False'"),
    ({"baseline": OLD.astype(str)}, "baseline has '0'"),
    ({"baseline": BASELINE}, r"baseline.predict\(X\)"),
    ({"y_pred": SCORE}, "y_pred holds 0.0.*Pass scores as y_score"),
    ({"y_pred": MODEL.predict_proba(X)}, r"shape \(600, 2\). Pass scores as y_score"),
    ({"y_pred": with_one(PRED, np.nan)}, "y_pred has a missing value, at row 7"),
    ({"y_true": with_one(Y, None)}, "y_true has a missing value, at row 7.*against a baseline"),
    ({"y_true": with_one(WORDS[Y], ""), "y_pred": WORDS[PRED]}, "missing value, at row 7"),
    ({"y_true": pd.array(with_one(Y, None), "Int64")}, "missing value, at row 7"),
    ({"y_true": None}, "With no labels, pass a baseline"),
    ({"y_true": with_one(Y, -1), "baseline": OLD}, "label -1, which seems to mark a missing value"),
    ({"y_true": with_one(Y.astype(str), "NA")}, "label 'NA', which seems to mark"),
    ({"y_true": np.array(with_one(WORDS[Y], np.nan)), "y_pred": WORDS[PRED]}, "label 'nan', which"),
    ({"y_pred": (100 * SCORE).astype(int)}, "labels that y_true lacks. Pass scores as y_score"),
    ({"y_true": 0 * Y, "y_pred": None, "y_score": SCORE}, r"classes are \[0\].*in labels="),
    ({"y_score": MODEL.predict_proba(X), "labels": [1, 0]}, "their order is unclear"),
    ({"y_true": []}, "y_true must be one column"),
    ({"y_pred": None}, "as y_pred, or its scores as y_score"),
    ({"y_pred": PRED[1:]}, "y_true has 600, y_pred has 599"),
    ({"y_score": SCORE[1:]}, "y_score has 599"),
    ({"y_score": with_one(SCORE, None)}, "y_score has a missing value, at row 7"),
    ({"y_score": np.char.replace(SCORE.astype(str), ".", ",")}, "the text '0,.*decimal commas"),
    ({"y_score": 100 * SCORE, "metrics": "brier"}, "probabilities from 0 to 1, not percentages"),
    ({"metrics": "roc_auc"}, "'roc_auc', which needs the model's scores. Pass y_score"),
    ({"metrics": "f1", "y_pred": None, "y_score": SCORE}, "'f1', which needs predicted labels"),
    ({"metrics": "recall_gap"}, "'recall_gap', which needs subgroups"),
    ({"metrics": "recall_difference"}, "Pass baseline="),
    ({"metrics": "f1", "y_true": with_one(Y, None), "baseline": OLD}, "a label for every row"),
    ({"cost_matrix": 1 - np.eye(2), "y_true": None, "baseline": OLD}, "cost_matrix needs a label"),
    ({"metrics": "roc_auc", "y_score": SCORE, "y_true": with_one(Y, 2)}, "two classes only"),
    ({"labels": [0]}, r"y_true has \[1\], which labels lacks"),
    ({"labels": [0, 1, 1]}, "each class once"),
]


@pytest.mark.parametrize(("options", "message"), BAD, ids=[case[1][:40] for case in BAD])
def test_bad_columns(options, message):
    with pytest.raises(ValueError, match=message):
        certify_predictions(**{"y_true": Y, "y_pred": PRED} | options)


def test_labels_that_differ_in_case_can_be_declared():
    names = np.array(["A", "a"])
    c = certify_predictions(names[Y], names[PRED], labels=["a", "A"])
    assert c.bound == certify_predictions(Y, PRED).bound


@pytest.mark.parametrize("spell", [np.char.title, lambda y: np.where(Y, y, "?")])
def test_a_label_that_neither_model_has_cannot_hide_their_difference(spell):
    new, old = (clone(model).fit(X, WORDS[Y]) for model in (MODEL, BASELINE))
    with (
        warnings.catch_warnings(action="ignore"),
        pytest.raises(ValueError, match=r"y has ('No'|the label '\?')"),
    ):
        certify_model(new, X, with_one(spell(WORDS[Y]), None), baseline=old)


def test_columns_of_scores_are_read_by_their_names():
    frame = pd.DataFrame({"yes": SCORE, "no": 1 - SCORE})
    c = certify_predictions(WORDS[Y], y_score=frame, metrics="brier", labels=["yes", "no"])
    assert c.bound == certify_predictions(Y, y_score=SCORE, metrics="brier").bound


def test_selection_rates_need_no_labels():
    options = {"metrics": "selection_rate_gap", "subgroups": SEX}
    c = certify_predictions(None, PRED, **options)
    assert c.claims[:4] == certify_predictions(Y, PRED, **options).claims[:4]
    c.verify(y_pred=PRED, subgroups=SEX)


def test_the_gate_names_a_subgroup_with_nothing_to_count():
    c = certify_predictions(Y, PRED, metrics="recall_gap", subgroups=np.where(Y, "a", SEX))
    with pytest.raises(AssertionError, match="every class or subgroup, and in at least two"):
        c.require("recall_gap", 0.2)


@pytest.mark.parametrize(
    ("labels", "reader"),
    [(["no", "yes"], "polars"), ([0, 1], "pandas"), ([False, True], "pandas"), ([0, 1], "polars")],
)
def test_a_file_with_labels_only_where_the_models_differ(labels, reader):
    names = np.array(labels, dtype=object)
    text = pd.DataFrame(
        {"y": np.where(PRED != OLD, names[Y], None), "new": names[PRED], "old": names[OLD]}
    )
    frame = pytest.importorskip(reader).read_csv(io.StringIO(text.to_csv(index=False)))
    c = certify_predictions(frame["y"], frame["new"], baseline=frame["old"], subgroups=SEX)
    full = certify_predictions(Y, PRED, baseline=OLD).claim("error_difference")
    assert (c.bound, {x.risk for x in c.claims}) == (full.bound, {"error_difference"})
    c = Certificate.from_json(c.to_json()).require("error_difference", 0.2, subgroup="F")
    c.verify(y_true=frame["y"], y_pred=frame["new"], baseline=frame["old"], subgroups=SEX)


@pytest.mark.parametrize("y", [None, np.where(np.arange(600) % 2, Y, np.nan)], ids=["none", "half"])
def test_a_model_with_missing_labels(y):
    c = certify_model(MODEL, X, y, baseline=BASELINE, metrics="selection_rate")
    assert c.claims == certify_predictions(y, PRED, baseline=OLD, metrics="selection_rate").claims
    assert "rows with no label" in str(c)
    Certificate.from_json(c.to_json()).verify(MODEL, X, y, baseline=BASELINE)


def test_verify_notices_other_columns():
    columns = {"y_true": Y, "y_pred": PRED, "y_score": SCORE, "subgroups": SEX}
    c = certify_predictions(**columns, metrics=["error_gap", "f1", "brier"])
    for name, other in ("y_pred", OLD), ("y_score", SCORE**2), ("subgroups", SEX[::-1]):
        with pytest.raises(ValueError, match="does not verify"):
            c.verify(**columns | {name: other})
    with pytest.warns(UserWarning, match="cannot check the Brier score, without"):
        c.verify(**columns | {"y_score": None})
    with pytest.warns(UserWarning, match="without y_pred="):
        c.verify(**columns | {"y_pred": None})
    with pytest.raises(ValueError, match="not both"):
        c.verify(MODEL, X, Y, y_pred=PRED)
    with pytest.raises(ValueError, match="does not verify"):
        certify_predictions(Y, y_score=SCORE).verify(y_true=Y, y_score=X[:, 0])


def test_a_narrower_histogram_is_noticed():
    """Two sets of groups have the same mean error, and one has far less spread."""
    y, groups = np.arange(400) % 2, np.arange(400) // 4
    even = certify_predictions(y, y ^ (np.arange(400) % 8 < 2), groups=groups)
    clumped = y ^ (np.arange(400) < 100)
    document = json.loads(even.to_json())
    del document["details"]["provenance"]
    with pytest.raises(ValueError, match="other parts than the recount"):
        Certificate.from_json(json.dumps(document)).verify(y_true=y, y_pred=clumped, groups=groups)


@cache
def with_parts(name, grouped):
    groups = GROUPS if grouped else None
    return certify_predictions(Y, PRED, y_score=SCORE, metrics=name, subgroups=SEX, groups=groups)


@pytest.mark.parametrize(
    "edit",
    [
        lambda part: part["totals"].__setitem__(-1, part["totals"][-1] / 2 - 0.5),
        lambda part: part["counts"].__setitem__(0, part["counts"][0] + 50),
        lambda part: part.update(totals=[], counts=[]),
        lambda part: part.update(totals="many"),
        lambda part: part.clear(),
    ],
)
@pytest.mark.parametrize(
    ("name", "grouped"),
    [(name, False) for name in ("brier", "balanced_accuracy", "f1_macro", "roc_auc", "error_gap")]
    + [(name, True) for name in ("brier", "balanced_accuracy", "f1_macro", "error_gap")],
)
def test_edited_parts_do_not_verify(name, grouped, edit):
    c = with_parts(name, grouped)
    document = json.loads(c.to_json())
    (whole,) = document["measurements"][0]["arguments"]["parts"]
    for part in whole["arguments"].get("parts", [whole]):  # The innermost ones give the bound.
        edit(part)
    with pytest.raises(ValueError, match=r"."):
        Certificate.from_json(json.dumps(document)).require(name, c.claims[0].bound)


def test_sides():
    c = certify_predictions(Y, PRED, metrics="selection_rate_gap", subgroups=SEX)
    upper, lower = (c.claim("selection_rate_gap", side=side) for side in (None, "lower"))
    assert 0 < lower.bound < lower.observed == pytest.approx(upper.observed)
    assert lower.family != upper.family
    c.require("selection_rate", 0.1, subgroup="M", side="lower")
    with pytest.raises(AssertionError, match="at least"):
        c.require("selection_rate", 0.9, subgroup="M", side="lower")
    with pytest.raises(KeyError, match=r"no claim\('error', side='lower'\)"):
        c.claim("error", side="lower")
    with pytest.raises(ValueError, match="side must be one of 'upper', 'lower'"):
        c.claim("error", side="both")


def test_flat_metrics_have_plain_and_distinct_keys():
    names = np.array(["<=50K", ">50K"])
    part = np.array(["a/../b", "A b", "é" * 300])[np.arange(600) % 3]
    c = certify_predictions(
        names[Y], names[PRED], metrics="recall_gap", pos_label=">50K", subgroups=part
    )
    flat = c.to_metrics()
    assert all(re.fullmatch(r"[\w-]{1,250}", key) and type(x) is float for key, x in flat.items())
    assert len({key.casefold() for key in flat}) == len(flat)
    key = "recall_gap_on_50K__ea1c533d48d7_lower_bound"
    assert flat[key] == c.claim("recall_gap", side="lower").bound
    assert sum(key.endswith("bound") for key in flat) == len(c.claims) - 1  # One recall is twice.
    with pytest.warns(UserWarning, match="exact copies"):
        doubted = certify_model(MODEL, np.tile(X, (2, 1)), np.tile(Y, 2)).to_metrics()
    assert (doubted["guaranteed"], any("bound" in key for key in doubted)) == (0, False)


class RanksItsBatch(LogisticRegression):
    def predict_proba(self, X):
        ranks = super().predict_proba(X)[:, 1].argsort().argsort() / len(X)
        return np.column_stack([1 - ranks, ranks])


def test_scores_that_depend_on_the_batch():
    model = RanksItsBatch().fit(X, Y)
    with pytest.warns(UserWarning, match="In the scores for the Brier score"):
        first, second = (certify_model(model, X, Y, metrics=x) for x in ("brier", ["f1", "brier"]))
    assert (first.guaranteed, second.guaranteed, second.claim("brier").bound) == (False, True, 1)
    with pytest.raises(AssertionError, match="not guaranteed"):
        second.require("f1", 0.1).require("brier", 0.99)


@pytest.mark.parametrize("y_true", [None, Y])
def test_the_index_is_compared_with_that_of_the_first_series(y_true):
    predicted, sex = pd.Series(PRED), pd.Series(SEX).sample(frac=1, random_state=0)
    with pytest.raises(ValueError, match="subgroups has the index of y_pred in another order"):
        certify_predictions(y_true, predicted, subgroups=sex, metrics="selection_rate_gap")
    with pytest.raises(ValueError, match="subgroups has the index of y in another order"):
        certify_model(MODEL, X, pd.Series(Y), subgroups=sex)


@pytest.mark.parametrize("names", [(["ham", "spam"], ["not spam", "spam"]), ([0, 1], [1, 2])])
def test_a_baseline_with_other_names_and_few_labels(names):
    spelt, theirs = (np.array(labels, dtype=object) for labels in names)
    y = np.where(spelt[PRED] != theirs[Y], spelt[Y], None)
    with pytest.raises(ValueError, match=r"baseline has the labels .* which do not match"):
        certify_predictions(y, spelt[PRED], baseline=theirs[Y])  # It never errs.


def test_a_baseline_that_abstains_is_not_misspelt():
    abstains = np.where(np.abs(SCORE - 0.5) < 0.1, 9, OLD)
    rare = np.where(np.arange(600) < 3, 3, PRED)  # A class that the baseline never predicts.
    assert certify_predictions(Y, PRED, baseline=abstains).claim("error_difference").bound < 0.01
    columns = {"y_true": np.where(rare == 3, 3, Y), "y_pred": rare, "baseline": abstains}
    assert certify_predictions(**columns).claim("error_difference").bound < 0.01


def test_only_the_rows_where_the_baseline_differs():
    old = (SCORE > 0.9).astype(int)
    differ = old != PRED
    whole = certify_predictions(np.where(differ, Y, None), PRED, baseline=old)
    with pytest.warns(UserWarning, match=f"differ on all {differ.sum()} rows"):
        part = certify_predictions(Y[differ], PRED[differ], baseline=old[differ])
    assert (whole.guaranteed, part.guaranteed) == (True, False)
    assert part.claim("error_difference").bound < whole.claim("error_difference").observed


def test_an_index_with_other_levels_is_not_compared():
    sex = pd.Series(SEX, pd.MultiIndex.from_arrays([GROUPS, np.arange(600)]))
    assert certify_predictions(pd.Series(Y), PRED, subgroups=sex) == certify_predictions(
        Y, PRED, subgroups=SEX
    )
