"""The benchmark of streams runs, and its shortcuts agree with looking after every batch."""

import importlib
import sys
from pathlib import Path

import numpy as np
import pytest

from skhammer import certify_predictions

pytestmark = pytest.mark.slow  # It loads MAPIE and Matplotlib, and runs a whole benchmark.


@pytest.fixture
def streams(monkeypatch):
    pytest.importorskip("mapie.exchangeability_testing")
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return importlib.import_module("streams")


def test_every_part_runs_without_a_data_folder(streams, tmp_path, monkeypatch, capsys):
    picture = tmp_path / "evidence.png"
    options = ["--effort", "0.002", "--max-rows", "150", "--seeds", "1", "--picture", str(picture)]
    monkeypatch.setattr(sys, "argv", ["streams.py", *options])
    streams.main()
    printed = capsys.readouterr().out
    assert printed.count("\n| MAPIE |") == 5
    assert "batches of 1,000" in printed
    assert "\n| 0 |" in printed
    assert picture.stat().st_size


def test_the_table_of_errors_stops_where_the_gate_does(streams):
    wrong = np.arange(300) % 25 == 0
    looks = range(50, 301, 50)
    bounds = (certify_predictions(*streams.as_labels(wrong[:n]), anytime=True).bound for n in looks)
    first = next(n for n, bound in zip(looks, bounds, strict=True) if bound <= 0.1)
    assert streams.our_gate(wrong, streams.most_errors(300, anytime=True)) == first > 50


def test_one_update_of_mapie_stops_where_batches_do(streams):
    wrong = np.arange(400) % 5 == 4
    peer = streams.RiskMonitoring("accuracy", streams.SAME_LEVEL, threshold=0.05, warn=False)
    raised = [peer.update(*streams.as_labels(x)).harmful_shift_detected for x in np.split(wrong, 8)]
    assert streams.peer_alarm(wrong) == 50 * (raised.index(True) + 1) > 50
