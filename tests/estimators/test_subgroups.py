"""``subgroups``, for a finished model and in every estimator's fit."""

import math

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB

from skhammer import (
    Certificate,
    HammerSelectiveClassifier,
    HammerThresholdClassifier,
    certify_model,
    get_certificate,
)
from tests.helpers import Reads, clopper_pearson, predictions

X, Y = predictions(600)
WRONG, PART = X[:, 0] != Y, np.arange(600) % 3


def claims(subgroups, **options):
    c = Certificate.from_json(
        certify_model(Reads(0), X, Y, subgroups=subgroups, **options).to_json()
    )
    c.verify(Reads(0), X, Y, subgroups=subgroups)
    return c, [claim for claim in c.claims if claim.family == "subgroups"]


def exact(rows, level):
    return pytest.approx(clopper_pearson(WRONG[rows].sum(), len(WRONG[rows]), level))


def column(values, dtype=None):
    return pd.Series([values[i] for i in PART], dtype=dtype, index=np.arange(600)[::-1])


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        (["a", "b", None], object),
        (["a", "b", np.nan], "category"),
        (["a", "b", pd.NA], "string"),
        ([1, 2, pd.NA], "Int64"),
        ([1, math.inf, math.nan], float),
        ([False, True, None], "boolean"),
        ([1, "one", None], object),
        ([pd.Timestamp("2020-01-01"), pd.Timestamp("2021-01-01"), pd.NaT], None),
    ],
    ids=str,
)
def test_each_value_is_a_subgroup_and_so_is_a_missing_one(values, dtype):
    series = column(values, dtype)
    c, found = claims(series)
    for other in series.tolist(), series.to_frame():
        again = certify_model(Reads(0), X, Y, subgroups=other)
        assert [claim.bound for claim in again.claims] == [claim.bound for claim in c.claims]
    assert [claim.bound for claim in found] == [exact(i == PART, 0.05 / 3) for i in range(3)]
    assert [c.claim("error", subgroup=value) for value in (*values[:2], math.nan)] == found
    assert c.claim("error").n_samples == 600


def test_a_frame_shares_the_level_among_all_its_subgroups():
    frame = pd.DataFrame({"sex": column(["F", "M", None]).array, "old": np.arange(600) < 100})
    c, found = claims(frame)
    names = [("sex", "F"), ("sex", "M"), ("sex", None), ("old", False), ("old", True)]
    assert [claim.subgroup for claim in found] == names
    assert c.claim("error", subgroup=("old", np.True_)).bound == exact(slice(100), 0.01)
    assert claims(dict(frame.items()))[1] == found
    assert (
        claims(frame.to_numpy())[1][0].subgroup
        == claims(frame.to_numpy().tolist())[1][0].subgroup
        == (0, "F")
    )
    with pytest.raises(KeyError, match=r"=\('sex', 'F'\)"):
        c.claim("error", subgroup="F")
    for library, build in ("polars", "from_pandas"), ("pyarrow", "table"):
        pytest.importorskip("pyarrow")
        assert claims(getattr(pytest.importorskip(library), build)(frame))[1] == found


def test_tuples_are_intersections_and_dates_keep_their_text():
    assert (
        claims(list(zip(PART, Y, strict=True)))[0].claim("error", subgroup=(2, 1)).n_samples
        == Y[2::3].sum()
    )
    days = np.array(["2020-01-01", "2020-01-02", "NaT"], dtype="datetime64[ns]")
    c, found = claims(days[PART])
    assert found == claims(pd.Series(days[PART]))[1]
    assert claims(days[PART] - days[0])[1] == claims(pd.Series(days[PART] - days[0]))[1]
    assert [c.claim("error", subgroup=day) for day in days] == found


def test_bins_keep_one_name_in_every_batch():
    X, y = predictions(40_000)
    bins = pd.Series(pd.cut(np.append(np.nan, X[1:, 2]), [0, 1]))
    c = certify_model(Reads(0), X, y, subgroups=bins)
    assert c.claim("error", subgroup=pd.Interval(0, 1)).n_samples == 39_999


def test_costs():
    claim = claims(PART, cost_matrix=[[0, 2], [2, 0]])[0].claim("cost", subgroup=1)
    assert claim.bound == pytest.approx(2 * clopper_pearson(WRONG[1::3].sum(), 200, 0.05 / 3))


def test_small_subgroups_are_shown_as_such():
    c = claims(np.minimum(np.arange(600), 3))[0]
    for text in str(c), c._repr_html_(), c.to_markdown():
        assert text.count("too few rows to tell") == 3
    many = str(claims(np.minimum(np.arange(600), 50))[0])
    assert "and 41 more" in many
    assert "41 with too few rows" in many
    assert " 550" in many


@pytest.mark.parametrize(
    ("subgroups", "message"),
    [
        ("sex", r"got 'sex'. Pass the values of one column, such as X\['sex'\]"),
        (["sex", "age"], "must have 600 rows"),
        ({"a": PART[1:]}, "column 'a' of subgroups must have 600 rows"),
        (pd.DataFrame(index=range(600)), "at least one column"),
        (pd.DataFrame(X, columns=list("aab")).round(), "no two of one name"),
        (pd.Series([[1]] * 600), "one value per row"),
        (np.zeros((600, 2, 2)), "must have 600 rows"),
        ({"id": range(600), "other": range(600)}, "'other' of subgroups makes more than the limit"),
        (pd.Categorical(PART, range(1001)), "remove the categories that cannot occur"),
    ],
    ids=range(9),
)
def test_bad_subgroups(subgroups, message):
    with pytest.raises(ValueError, match=message):
        claims(subgroups)


def test_an_id_column_is_refused_before_any_fit(hammer):
    X, y = predictions(5000)
    with pytest.raises(ValueError, match=r"limit of 1,000 subgroups.*Is it an ID"):
        hammer(LogisticRegression(C=-1)).fit(X, y, subgroups=np.arange(5000))


@pytest.mark.parametrize("n_jobs", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_estimators_bound_them_and_change_nothing_else(hammer, n_jobs):
    model = hammer(LogisticRegression(), n_jobs=n_jobs).fit(X, Y, subgroups=PART)
    c, rows = model.certificate_, model.held_out_[PART[model.held_out_] == 2]
    errors = np.sum(model.predict(X[rows]) != Y[rows])
    level = math.exp(c.log_level) / 3
    assert c.claim("error", subgroup=2).bound == pytest.approx(
        clopper_pearson(errors, rows.size, level)
    )
    assert c.claims[:-3] == hammer(LogisticRegression()).fit(X, Y).certificate_.claims
    assert "Subgroup" in str(c)


def test_a_threshold_pays_for_having_seen_the_rows():
    for model, paid in (
        (HammerThresholdClassifier(LogisticRegression(), min_recall=0.8, random_state=0), True),
        (HammerSelectiveClassifier(LogisticRegression(), max_error=0.2, random_state=0), False),
    ):
        c = Certificate.from_json(model.fit(X, Y, subgroups=PART).certificate_.to_json())
        c.verify(model, X, Y, subgroups=PART)
        rows = model.held_out_[PART[model.held_out_] == 0]
        errors, level = np.sum(model.predict(X[rows]) != Y[rows]), math.exp(c.log_level) / 3
        n, level = (rows.size - 2, level / (rows.size + 1) ** 2) if paid else (rows.size, level)
        assert c.claim("error", subgroup=0).bound == pytest.approx(
            clopper_pearson(errors, n, level)
        )


@pytest.mark.parametrize(
    ("hammer", "routing"), [("classifier", False), ("blocks", True)], indirect=["hammer"]
)
def test_a_search_around_passes_them_on_and_is_paid_for(hammer, routing):
    with sklearn.config_context(enable_metadata_routing=routing):
        search = GridSearchCV(hammer(GaussianNB()), {"random_state": [0, 1]}, cv=2)
        paid = get_certificate(search.fit(X, Y, subgroups=pd.DataFrame({"part": PART})))
    paid.verify(search, X, Y, subgroups={"part": PART})
    unpaid = search.best_estimator_.certificate_
    assert paid.claim("error", subgroup=0).bound > unpaid.claim("error", subgroup=0).bound
