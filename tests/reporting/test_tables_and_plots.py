import csv
import io
import json
import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.svm import SVC

from skhammer import Certificate, CertificateDisplay, HammerClassifier, certificate_table, certify
from tests.helpers import clopper_pearson

NAMES = ["a_b & 50%", "x|y", "<b>", "$5 or $6", "=1+1", "_[a]\\\n~"]


def holdout(errors):
    return certify(np.arange(1000)[:, None] < errors, size_prior="razor")


def edited(certificate, **fields):
    return Certificate.from_json(json.dumps(json.loads(certificate.to_json()) | fields))


REPEATS = {"certificate": [holdout(50), holdout(70)], "test_risk": [0.04, 0.06]}
BOUNDS = clopper_pearson(np.array([50, 70]), 1000, 0.05)
VOID = edited(holdout(50), guaranteed=False, caveats=["It peeked."])


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_mean_and_spread_with_bounds_rounded_up():
    row = certificate_table({("iris", "svm"): REPEATS}, names=["Data", "Model"]).splitlines()[2]
    cells = [cell.strip() for cell in row.split("|")[1:-1]]
    bound = f"{np.ceil(BOUNDS.mean() * 1e4) / 100:.2f}% ± {BOUNDS.std(ddof=1):.2%}"
    assert cells[:4] == ["iris", "svm", "6.00% ± 1.41%", bound]
    assert cells[5:] == ["5.00% ± 1.41%", "95%"]
    assert " 7% " in certificate_table(holdout(50), digits=0)
    assert certificate_table(pd.DataFrame(REPEATS)) == certificate_table(REPEATS)


def test_csv_holds_numbers_and_no_formulas():
    text = certificate_table(dict.fromkeys(NAMES, REPEATS), format="csv")
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [row["Name"] for row in rows] == [*NAMES[:4], "'=1+1", NAMES[5]]
    assert BOUNDS.mean() <= float(rows[0]["bound_mean"]) < BOUNDS.mean() + 1e-6


@pytest.mark.parametrize(
    ("format", "escaped"),
    [
        ("markdown", [r"a\_b &amp; 50%", r"x\|y", "&lt;b&gt;", r"\$5 or \$6", r"\_\[a\]\\ \~"]),
        (
            "latex",
            [
                r"a\_b \& 50\%",
                r"x\textbar{}y",
                r"\textless{}b\textgreater{}",
                r"\$5 or \$6",
                r"\_{[}a{]}\textbackslash{} \textasciitilde{}",
                r"6.00\% $\pm$ 1.41\%",
            ],
        ),
    ],
)
def test_names_stay_text(format, escaped):
    table = certificate_table(dict.fromkeys(NAMES, REPEATS), format=format)
    assert [text for text in escaped if text not in table] == []


@pytest.mark.parametrize("format", ["markdown", "latex", "csv"])
def test_a_void_certificate_shows_no_bound(format):
    table = certificate_table({"leaky": VOID}, format=format)
    assert "no guarantee" in table
    assert "6.29" not in table
    assert "0.062" not in table


@pytest.mark.parametrize(
    ("results", "options"),
    [
        ({}, {}),
        ({"a": 0.1}, {}),
        ({"a": VOID, ("b", "c"): VOID}, {}),
        ([VOID, edited(VOID, delta=0.1)], {}),
        (VOID, {"format": "html"}),
        ({"a": VOID}, {"names": ["x", "y"]}),
    ],
)
def test_bad_tables(results, options):
    with pytest.raises(ValueError, match=r"must be|mixes"):
        certificate_table(results, **options)


@pytest.mark.parametrize("size", [1, 5, 5000])
def test_pool_and_temperature_plots(size):
    errors = np.random.default_rng(0).binomial(300, 0.2, size)
    c = certify(np.arange(300)[:, None] < errors, random_state=0)
    levels = 0.05 / 3 / np.maximum(size * c.posterior, 1) ** 1.5
    expected, order = clopper_pearson(errors, 300, levels), np.argsort(errors)
    display = CertificateDisplay(c).plot()
    observed, bounds, drawn = (line.get_ydata() for line in display.ax_.lines)
    np.testing.assert_allclose(observed, errors[order] / 300)
    np.testing.assert_allclose(bounds, expected[order])
    assert list(drawn) == [c.empirical_risk, c.bound]

    pointwise, average = display.plot_temperature().ax_.lines[:2]
    at = list(pointwise.get_xdata()).index(c.temperature)
    assert pointwise.get_ydata()[at] == pytest.approx(c.posterior @ expected)
    assert average.get_ydata()[at] == pytest.approx(c.average_bound)
    display.figure_.canvas.draw()


def test_from_estimator_draws_on_given_axes(data):
    ax = plt.subplots()[1]
    assert CertificateDisplay.from_estimator(HammerClassifier(SVC()).fit(*data), ax=ax).ax_ is ax
    with pytest.raises(ValueError, match="It peeked"):
        CertificateDisplay(VOID).plot()


def test_repeats_plot_keeps_names_as_text():
    display = CertificateDisplay.from_results(dict.fromkeys([*NAMES, r"$\bad$"], REPEATS))
    display.figure_.canvas.draw()
    np.testing.assert_allclose(display.ax_.lines[0].get_xydata().T, [[0.04, 0.06], BOUNDS])
    labels = [text.get_text() for text in display.ax_.get_legend().get_texts()]
    assert labels[:6] == [*NAMES[:3], r"\$5 or \$6", "=1+1", "_[a]\\ ~"]


def test_optional_libraries_are_not_imported():
    code = "import sys, skhammer; print({'matplotlib', 'distributed'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("format", ["markdown", "latex", "csv"])
def test_a_bound_about_groups_says_so(format):
    assert "group" in certificate_table(edited(holdout(50), unit="group"), format=format)
