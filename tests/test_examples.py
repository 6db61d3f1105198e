"""The manual's scripts and the benchmarks' entry points run, and say what the manual says."""

import importlib
import re
import runpy
import sys
from pathlib import Path

import joblib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from tests.helpers import predictions, slow_unless

ROOT = Path(__file__).parents[1]
EXPECTED = {
    "clinical_table": r"(?s)recall on 1 .*ROC AUC minus the baseline's \| +9\.70% \| +\d\.\d\d% to",
    "four_fifths": r"0\.49 to 0\.63 times",
    "fairness_audit": r"fairness_audit\.png",
    "quick_start": r"(?s)recommended.*is at most 1\.82%.*paper's own rule.*is at most 2\.\d\d%",
    "review_sample": r"(?s)recall on 1 is at least [45]\d\.\d\d%.*strata,\s+2\s+in\s+all",
    "own_bound": r"at most [01]\.\d+ m",
    "gaussian_posterior": r"at most 8\.\d\d%",
    "release_gate": r"card\.md model\.joblib proof\.json",
    "sharpness": r"rate: 0\.100000",
    "paper": r"bounds\.tex repeats\.png",
    "pictures": r"pool\.png temperature\.png",
    "trade_off": r"trade_off\.png",
}
LONG = "quick_start", "paper", "pictures"
# Those that need ONNX or MLflow are run by tests/shipping.
SCRIPTS = [
    p for p in sorted(ROOT.glob("docs/examples/*.py")) if p.stem not in ("mlflow_run", "ship_onnx")
]
CSV = "size,kind,target\n1.5,a,no\n,b,None\n3,,no\n"


def save_model_and_rows():
    X, y = predictions(2000)
    frame = pd.DataFrame({"score": X[:, 0] + X[:, 2], "sex": np.where(X[:, 2] < 0.5, "F", "M")})
    model = make_pipeline(make_column_transformer(("passthrough", ["score"])), SVC())
    joblib.dump(model.fit(frame[:500], y[:500]), "model.joblib")
    frame.assign(label=y)[500:].to_csv("audit.csv", index=False)


@pytest.mark.parametrize(
    "script",
    slow_unless(SCRIPTS, lambda p: p.stem not in LONG),
    ids=lambda p: p.stem,
)
def test_example(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    if script.stem in ("release_gate", "clinical_table", "four_fifths", "review_sample"):
        assert len(script.read_text().splitlines()) < 15
    if script.stem == "review_sample":
        rng = np.random.default_rng(0)
        flagged = rng.random(50_000) < 0.03
        fraud = rng.random(50_000) < np.where(flagged, 0.7, 0.01)
        pd.DataFrame({"flagged": flagged, "fraud": fraud}).astype(int).to_csv("scored.csv")
    if script.stem == "release_gate":
        save_model_and_rows()
    runpy.run_path(str(script), run_name="__main__")
    plt.close("all")
    written = " ".join(sorted(path.name for path in tmp_path.iterdir()))
    printed = capsys.readouterr().out
    assert re.search(EXPECTED[script.stem], printed + written)
    if script.stem == "clinical_table":
        assert (
            printed[printed.index("| Claim") :].strip()
            in (ROOT / "docs/results_table.md").read_text()
        )


@pytest.fixture
def benchmark_module(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module


@pytest.mark.parametrize(
    "raw",
    [
        CSV.replace("target", "Target").encode(),
        CSV.encode("utf-8-sig"),
        CSV.replace(",", "\t").encode("utf-16"),
        CSV.replace(",", " ; ").replace("\n", "\r\n\r\n").encode(),
    ],
)
def test_csv_forms(raw, tmp_path, benchmark_module):
    (tmp_path / "a.csv").write_bytes(raw)
    X, y = benchmark_module("datasets").read_table(tmp_path / "a.csv")
    expected = pd.DataFrame({"size": [1.5, None, 3], "kind": ["a", "b", None]})
    assert (
        X.astype(object).fillna("").values.tolist()
        == expected.astype(object).fillna("").values.tolist()
    )
    assert y.tolist() == ["no", "None", "no"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CSV.replace("1.5", '"1,5"'), "line 2 has '1,5'"),
        (CSV.replace("None", ""), "line 3 has no target"),
        (CSV.replace("None", "NA"), "line 3 has no target"),
        (CSV.replace("None", "?"), "line 3 has no target"),
        (CSV + "4\n", "line 5"),
        (CSV.replace("target", "label"), "named 'target'"),
    ],
)
def test_ambiguous_csv_is_refused(text, message, tmp_path, benchmark_module):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        benchmark_module("datasets").read_table(tmp_path / "a.csv")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "options", "expected"),
    [
        ("real_data", [], r"\| easy +\| +400 +\| +0\.00% \|"),
        (
            "targets",
            ["--rows", "200", "--seeds", "1", "--models", "linear"],
            r"(?s)False alarms.*\| linear, 200 \|.*Coverage",
        ),
        (
            "metrics",
            ["--samples", "2", "--large", "1000"],
            r"(?s)\| 3,000 rows \| f1 \| 0\.0 \|.*\| inf \|.*500 groups.*Peak",
        ),
        (
            "paired",
            ["--samples", "1", "--only", "margins", "winner"],
            r"(?s)\| f1_difference \| 0\.0 \|.*500 groups \| roc_auc.*is no contender",
        ),
        ("copies", ["--seeds", "1"], r"\| easy \| 0\.0% \| 0 / 0 / 0 \| 1 / 1 / 1 \|"),
        (
            "tightness",
            ["--rows", "100", "--seeds", "2", "--families", "tree"],
            r"(?s)Error - refit.*\| defaults \|.*\| HammerSearchCV \|",
        ),
        (
            "tightness",
            ["--rows", "50", "--seeds", "1", "--families", "boosting"],
            r"\| defaults \|",
        ),
    ],
)
def test_benchmark(script, options, expected, tmp_path, benchmark_module, monkeypatch, capsys):
    if script == "targets":
        pytest.importorskip("mapie")
    step = 1e-4 if script == "copies" else 0  # Copies are planted among distinct rows.
    rows = (f"{1 + i * step},a,yes\n{2 + i * step},b,no\n" for i in range(200))
    (tmp_path / "easy.csv").write_text("x,kind,target\n" + "".join(rows))
    monkeypatch.setattr(sys, "argv", [script, str(tmp_path), *options])
    benchmark_module(script).main()
    assert re.search(expected, capsys.readouterr().out)


def test_bootstrap_figures_are_those_of_the_resampled_rows(benchmark_module):
    benchmark, rng = benchmark_module("metrics"), np.random.default_rng(0)
    label, predicted = rng.integers(3, size=(2, 200))
    rows = pd.DataFrame({"label": label, "predicted": predicted}).assign(
        positive=label == 2,
        flagged=predicted == 2,
        score=rng.random(200).round(1),
        sex=rng.integers(2, size=200),
    )
    weights = benchmark.resampling_weights(200, rng)[:, 1:2]
    drawn = rows.loc[rows.index.repeat(weights.ravel().astype(int))]
    expected = {
        "f1": metrics.f1_score(drawn.positive, drawn.flagged),
        "cost": np.mean((drawn.positive != drawn.flagged) * np.where(drawn.positive, 5, 1)),
        "brier": metrics.brier_score_loss(drawn.positive, drawn.score),
        "roc_auc": metrics.roc_auc_score(drawn.positive, drawn.score),
        "balanced_accuracy": metrics.balanced_accuracy_score(drawn.label, drawn.predicted),
        "f1_macro": metrics.f1_score(drawn.label, drawn.predicted, average="macro"),
        "recall_gap": np.ptp(drawn[drawn.positive].groupby("sex").flagged.mean().to_numpy()),
    }
    found = benchmark.weighted_figures(rows, weights, np.union1d(drawn.label, drawn.predicted).size)
    assert {name: value.item() for name, value in found.items()} == pytest.approx(expected)


def test_delongs_gain_is_scikit_learns(benchmark_module):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.random((200, 2)).round(1), columns=["score", "old_score"])
    rows["positive"] = rng.random(200) < rows.score
    new, old = (metrics.roc_auc_score(rows.positive, rows[x]) for x in ("score", "old_score"))
    assert benchmark_module("paired").delong(rows)[0] == pytest.approx(new - old)
