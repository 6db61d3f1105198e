import json
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix, f1_score

from skhammer import Certificate, CertificateDisplay, certificate_table, certify_model
from tests.helpers import Reads, clopper_pearson, predictions

X, Y = predictions(600)
SEX = np.array(["F", "M", "M"])[np.arange(600) % 3]


def lower_bound(y, predicted, label, level):
    """Bound the Jaccard index from below, and turn it into F1."""
    (_, false_alarms), (misses, hits) = confusion_matrix(y == label, predicted == label)
    jaccard = 1 - clopper_pearson(misses + false_alarms, hits + misses + false_alarms, level)
    return pytest.approx(2 * jaccard / (1 + jaccard), rel=1e-10)


def certified(times=1, **options):
    """The same observed figures, on so many times the rows."""
    rows = np.arange(600 * times)
    table = np.column_stack([X[rows % 600, :2], rows])
    options = {"metrics": "f1", "subgroups": SEX[rows % 600], **options}
    return certify_model(Reads(0), table, Y[rows % 600], **options)


@pytest.mark.parametrize(("n_classes", "pos_label"), [(2, None), (2, 0), (4, 2)])
def test_the_figure_is_scikit_learns_and_the_bound_is_exact(n_classes, pos_label):
    table, y = predictions(600, n_classes)
    c = certify_model(Reads(0), table, y, metrics="f1", pos_label=pos_label, delta=0.01)
    label, claim = 1 if pos_label is None else pos_label, c.claims[0]
    assert (claim.risk, claim.on, claim.side, claim.subgroup) == ("f1", label, "lower", None)
    assert claim.observed == pytest.approx(f1_score(y == label, table[:, 0] == label), rel=1e-15)
    assert claim.bound == lower_bound(y, table[:, 0], label, 0.01)
    assert claim.n_samples == np.sum((y == label) | (table[:, 0] == label))
    assert (c.bound, c.empirical_risk) == (claim.bound, pytest.approx(1 - claim.observed))
    assert c.loss == "one_minus_f1"


def test_subgroups_share_the_level():
    c = certified(subgroups={"sex": SEX, "half": np.arange(600) < 300})
    rows = SEX == "F"
    claim = c.claim("f1", on=1, subgroup=("sex", "F"))
    assert (claim.on, claim.subgroup, claim.family) == (1, ("sex", "F"), "f1_subgroups")
    assert claim.observed == pytest.approx(f1_score(Y[rows], X[rows, 0]))
    assert claim.bound == lower_bound(Y[rows], X[rows, 0], 1, 0.05 / 4)


def test_a_class_that_no_row_has_or_gets_has_a_trivial_claim():
    c = certified(subgroups=(Y == 0) & (X[:, 0] == 0))
    claim = c.claim("f1", on=1, subgroup=True)
    assert (claim.bound, claim.n_samples, np.isnan(claim.observed)) == (0, 0, True)
    with pytest.raises(AssertionError, match="without rows"):
        c.require("f1", 0.1, on=1, subgroup=True)


@pytest.mark.parametrize("subgroup", [None, "F"])
def test_the_gate_asks_for_about_the_right_number_of_rows(subgroup):
    c, where = certified(), {"on": 1, "subgroup": subgroup}
    claim = c.claim("f1", **where)
    assert c.require("f1", claim.bound, **where) is c
    with pytest.raises(AssertionError, match="unlikely to help"):
        c.require("f1", claim.observed, **where)
    with pytest.raises(AssertionError, match=r"^The F1 on 1 .*shown to be at least") as caught:
        c.require("f1", certified(10).claim("f1", **where).bound, **where)
    asked = int(re.search(r"about ([\d,]*\d)", str(caught.value))[1].replace(",", ""))
    assert 9.5 * claim.n_samples < asked < 11 * claim.n_samples


def test_a_metric_with_no_theorem_is_refused_before_anything_is_predicted():
    with pytest.raises(ValueError, match="'roc_auc' has no bound here"):
        certify_model(Reads(99), X, Y, metrics=["f1", "roc_auc"], anytime=True)


def test_it_is_stored_verified_and_counted_again():
    c = certified()
    for again in Certificate.from_json(c.to_json()), pickle.loads(pickle.dumps(c)):
        assert (again, again.claims) == (c, c.claims)
        again.verify(Reads(0), X, Y, subgroups=SEX)
    with pytest.raises(ValueError, match=r"claim\('f1', on=1, subgroup='F'\) rests on"):
        c.verify(Reads(0), X, Y, subgroups=SEX[::-1])
    document = json.loads(c.to_json())
    document["claims"][-1]["bound"] += 1e-6
    edited = Certificate.from_json(json.dumps(document))
    message = r"claim\('f1', on=1, subgroup='M'\)\.bound"
    with pytest.raises(ValueError, match=message):
        edited.verify()
    with pytest.raises(ValueError, match=message):
        edited.require("f1", 0.5, subgroup="M")


def test_every_display_names_it_and_keeps_its_label_as_text():
    names = np.array(["a", "x<b>$1$|"])
    c = certify_model(
        Reads(0, names.take), X, names[Y], metrics="f1", pos_label=names[1], subgroups=SEX
    )
    shown = f"{np.floor(c.claims[0].bound * 1e4) / 100:.2f}%"
    assert str(c).startswith(
        f"With 95% confidence, this classifier's F1 on 'x<b>$1$|' is at least {shown}"
    )
    assert "They assume 600 i.i.d. rows" in " ".join(str(c).split())
    for text in c.to_markdown(), certificate_table(c), c._repr_html_():
        assert "F1 on" in text
        assert shown in text
        assert "<b>" not in text
    plt = pytest.importorskip("matplotlib.pyplot")
    labels = [tick.get_text() for tick in CertificateDisplay(c).plot().ax_.get_yticklabels()]
    plt.close("all")
    assert labels[0] == rf"F1 on 'x<b>\$1\$|' ≥ {shown}"
    assert "in the subgroup M" in labels[-1]


@pytest.mark.parametrize(("name", "label"), [("f1", 1), ("f1_search", 0)])
def test_a_stored_subgroup_knows_its_class(name, label):
    text = (Path(__file__).parents[1] / f"data/{name}_certificate_v2.json").read_text()
    claim = Certificate.from_json(text).require("f1", 0.7).claim("f1", subgroup="F")
    assert (claim.on, claim.subgroup) == (label, "F")
