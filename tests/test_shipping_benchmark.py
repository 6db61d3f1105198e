"""The benchmark of refits and transfers runs, prints each of its tables, and resumes."""

import importlib
import re
import sys
from pathlib import Path

import pandas as pd
import pytest
from sklearn.datasets import make_classification

FIGURE = r" [+-]?\d+(\.\d+)? \|"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    X, y = make_classification(1300, n_features=4, random_state=0)
    pd.DataFrame(X).assign(target=y).to_csv(tmp_path / "adult.csv", index=False)
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")

    def run(*options):
        monkeypatch.setattr(sys, "argv", ["shipping", str(tmp_path), *options])
        importlib.import_module("shipping").main()
        return capsys.readouterr().out

    return run


def test_every_table_is_filled_and_a_second_run_resumes(run, tmp_path):
    options = "--rows 100 --unlabelled 200 --fresh 300 --seeds 1 --families linear successor"
    options = [*options.split(), "--records", str(tmp_path / "records")]
    printed = run(*options)
    assert len(re.findall(rf"(?m)^\| linear, 100 \|({FIGURE})+$", printed)) == 1
    picked, all_labels = (
        re.search(rf"\| Transfer, {how} \| (\d+) \| ([\d.]+) \|", printed)
        for how in ("labels where they differ", "all labels")
    )
    assert int(picked[1]) < int(all_labels[1]) == 300
    assert picked[2] == all_labels[2]
    assert "Not guaranteed: 0 of 8 certificates" in printed

    saved = (tmp_path / "records").read_text()
    assert run(*options) == printed
    assert (tmp_path / "records").read_text() == saved


def test_sets_that_are_too_small_are_left_out(run):
    with pytest.raises(SystemExit, match="No set has enough rows"):
        run()
