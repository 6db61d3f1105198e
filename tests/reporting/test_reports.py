"""Model cards, the picture of the claims, named losses, and the choice of columns."""

import csv
import io
import math

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skhammer import (
    CertificateDisplay,
    HammerClassifier,
    HammerSelectiveClassifier,
    SetCertificate,
    certificate_table,
    certify,
    certify_draw,
    certify_model,
    certify_set,
    cross_certify,
)
from tests.helpers import Reads, kl_inverse, predictions

X, Y = predictions(600)
NASTY = "<img src=x> | *b* [a](u) `c` $\\frac$ &amp;\n# h"
LOSSES = np.random.default_rng(0).random((400, 5))


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def nasty():
    class Named(Reads):
        def __repr__(self):
            return NASTY

    names = np.array(["a", NASTY])
    model, parts = Named(0, names.take), {NASTY: names[np.arange(600) % 2]}
    return certify_model(
        model, X, names[Y], subgroups=parts, baseline=model, metadata={NASTY: NASTY}
    )


def test_the_card_has_every_claim_and_says_which_hold_together():
    c = certify_model(Reads(0), X, Y, subgroups=np.arange(600) % 2, baseline=Reads(1))
    card = c.to_markdown()
    lines = [line for line in card.splitlines() if "| at " in line]
    assert len(lines) == len(c.claims) == 9
    lower = math.floor(c.claim("precision", 1).bound * 1e4) / 1e4
    assert f"at least {lower:.2%} | {np.sum(X[:, 0] == 1)} | the other precisions |" in lines[5]
    assert lines[0].endswith("| none |")
    for part in "### Assumptions", "must not have seen", "### Caveats", "sha256:", "Reads(1)":
        assert part in card


def test_users_text_stays_text():
    c = nasty()
    assert "<img" not in c._repr_html_()
    CertificateDisplay(c).plot().figure_.canvas.draw()
    parser = pytest.importorskip("markdown_it").MarkdownIt().enable("table")
    page = parser.render(c.to_markdown())
    for tag in "<img", "<a ", "<code", "<em", "<h1":
        assert tag not in page
    assert page.count("<td") == 5 * len(c.claims) + 2 * 4
    assert "<td>&lt;img src=x&gt; | *b* [a](u) `c` $\\frac$ &amp;amp; # h</td>" in page


@pytest.mark.parametrize(
    ("step", "cell"), [(StandardScaler(), "(not guaranteed) |"), (SelectKBest(k=2), "| void |")]
)
def test_a_card_without_a_guarantee_says_so_in_every_line(step, cell):
    c = make_pipeline(step, HammerClassifier(LogisticRegression())).fit(X, Y)[-1].certificate_
    card = c.to_markdown()
    assert card.count(cell) == len(c.claims)
    assert "% confidence" not in card
    assert "- Caveat: The step" in card


def test_the_card_of_a_target():
    model = HammerSelectiveClassifier(LogisticRegression(), max_error=0.2, random_state=0)
    c = model.fit(X, Y, subgroups=np.arange(600) % 2).certificate_
    assert "error rate on answered rows is at most 20.00%" in c.to_markdown()
    assert "Note: Only rows for which answers(X)" in c.to_markdown()
    assert "Subgroup, answered or not" in str(c)


@pytest.mark.parametrize("costs", [None, [[0, 9], [9, 0]]])
def test_claims_are_drawn_as_intervals(costs):
    c = certify_model(Reads(0), X, Y, baseline=Reads(1), cost_matrix=costs)
    figure = CertificateDisplay(c).plot().figure_
    lines = [line for ax in figure.axes for line in ax.lines if len(line.get_xdata()) == 2]
    drawn = {line.get_ydata()[0]: tuple(line.get_xdata()) for line in lines}
    assert drawn == {i: (claim.observed, claim.bound) for i, claim in enumerate(c.claims)}
    assert len(figure.axes) == (1 if costs is None else 2)
    assert figure.axes[0].get_yticklabels()[1].get_text().startswith("Recall on 0 ≥ ")


def test_of_many_claims_the_weakest_are_drawn():
    c = certify_model(Reads(0), X, Y, subgroups=np.arange(600) % 40)
    ax = CertificateDisplay(c).plot_claims().ax_
    assert "28 stronger claims not shown" in ax.get_xlabel()
    worst = max(c.claims[6:], key=lambda claim: claim.bound)
    assert any(f"subgroup {worst.subgroup} " in tick.get_text() for tick in ax.get_yticklabels())
    assert len(CertificateDisplay(certify_draw(1, 50, 1.0)).plot().ax_.get_yticks()) == 1
    with pytest.raises(ValueError, match="no temperature"):
        CertificateDisplay(c).plot_temperature()


@pytest.mark.parametrize("losses", [LOSSES, LOSSES < 0.1])
def test_a_named_loss(losses):
    c = certify(losses, loss_name="mean $x$ error", random_state=0)
    assert c.claims == certify(losses, random_state=0).claims
    assert "this model's mean $x$ error is at most" in str(c)
    for text in str(c), c._repr_html_(), c.to_markdown(), certificate_table(c):
        assert "mean $x$ error" in text.replace("\\", "")
        assert "lassifier" not in text
        assert "error rate" not in text
    assert CertificateDisplay(c).plot().ax_.get_ylabel() == r"Mean \$x\$ error"
    with pytest.raises(ValueError, match="loss_name must be"):
        certify(losses, loss_name=" ")


def test_a_frame_names_the_members():
    wrong = pd.DataFrame({"bad": LOSSES[:, 0] < 0.9, "good": LOSSES[:, 0] < 0.1})
    assert certify(wrong, size_prior="razor").description == "good (member 1)"
    assert certify(pd.DataFrame(wrong.to_numpy()), size_prior="razor").description == "member 1"


def test_a_frame_names_the_members_of_a_set():
    wrong = pd.DataFrame(LOSSES < 0.1, columns=list("abcde"))
    shortlist = SetCertificate.from_json(certify_set(wrong, [1, 3]).to_json())
    shortlist.verify()
    assert "d (member 3)" in str(shortlist)


@pytest.mark.parametrize(
    "scales", [{"xscale": "log"}, {"yscale": "log"}, {"xscale": "log", "yscale": "log"}]
)
def test_every_picture_on_log_axes(scales):
    pool = HammerClassifier(LogisticRegression(), random_state=0)
    target = HammerSelectiveClassifier(LogisticRegression(), max_error=0.2, random_state=0)
    shown = CertificateDisplay(pool.fit(X, Y).certificate_)
    for draw in (
        shown.plot,
        shown.plot_temperature,
        shown.plot_claims,
        CertificateDisplay(target.fit(X, Y).certificate_).plot,
        CertificateDisplay(results=cross_certify(pool, X, Y, n_repeats=2)).plot,
    ):
        ax = plt.figure().add_subplot(**scales)
        draw(ax).figure_.canvas.draw()
        assert ax.lines
        assert ax.get_xscale() == "log" or "xscale" not in scales


def test_a_choice_of_columns():
    c = certify(LOSSES < 0.1, delta=0.1, random_state=0)
    names = ["maurer_bound", "sharp_average_bound", "average_bound"]
    (row,) = csv.DictReader(io.StringIO(certificate_table(c, format="csv", columns=names)))
    exact = kl_inverse(c.average_empirical_risk, (c.kl + math.log(2 * 20 / 0.1)) / 400)
    for name, value in zip(names, (exact, c.sharp_average_bound, c.average_bound), strict=True):
        assert 0 <= float(row[f"{name}_mean"]) - value < 1e-6
    assert "bound_mean" not in row
    assert certificate_table(c, columns=names).startswith(
        "| Maurer's bound | Sharp average bound |"
    )
    assert "n/a" in certificate_table(certify_model(Reads(0), X, Y), columns="maurer_bound")
    for bad in [], ["bound", "bound"], ["Bound"], 3:
        with pytest.raises(ValueError, match="columns must be"):
            certificate_table(c, columns=bad)
