"""A file is refused if this release does not know all of it, and verified by recomputing."""

import json
import pickle
from pathlib import Path

import pytest

from skhammer import Certificate, HammerGridSearchCV, certify_model
from tests.helpers import Column, Reads, predictions

TEXT = (Path(__file__).parents[1] / "data/certificate_v2.json").read_text()


def extended(risk, method="binomial", **arguments):
    """Add one claim on 2 losses in 30 rows, and the measurement behind it."""
    document = json.loads(TEXT)
    both = {"risk": risk, "family": "new"}
    claim = {"on": None, "side": "upper", "observed": 2 / 30, "bound": 0.5, "n_samples": 30}
    counts = {"on": [None], "totals": [2], "counts": [30], "max_loss": 1}
    document["claims"].append(both | claim)
    document["measurements"].append(both | counts | {"method": method, "arguments": arguments})
    return document


def read_whole(document):
    certificate = pickle.loads(pickle.dumps(Certificate.from_json(json.dumps(document))))
    assert json.loads(certificate.to_json()) == document
    return certificate


def unsealed(certificate):
    return json.loads(certificate.to_json()) | {"details": {}}


LATER_PART = [{"totals": [0.5], "counts": [30], "arguments": {"strata": [1]}}]


@pytest.mark.parametrize(
    ("document", "named"),
    [
        (extended("calibration"), "metric 'calibration'"),
        (extended("false_positive_rate", "saddlepoint"), "method 'saddlepoint'"),
        (extended("false_positive_rate", share=0.5), "share"),
        (extended("false_positive_rate", "gaffke", parts=LATER_PART), "strata"),
        (json.loads(TEXT) | {"method": "saddlepoint"}, "method 'saddlepoint'"),
        (json.loads(TEXT) | {"evidence": "holdout"}, "kind 'holdout'"),
        (json.loads(TEXT) | {"weights": 1}, "field 'weights'"),
    ],
    ids=range(7),
)
def test_what_only_a_later_release_knows_is_refused(document, named):
    with pytest.raises(ValueError, match=f"{named}.*upgrade"):
        Certificate.from_json(json.dumps(document))


@pytest.mark.parametrize("edit", [{"bound": 0.1}, {"delta": 0.001}, {"n_choices": 2}])
def test_no_gate_passes_on_an_edited_attribute(edit):
    with pytest.raises(ValueError, match="does not verify"):
        read_whole(json.loads(TEXT) | edit).require("error", 0.9)


@pytest.mark.parametrize("subgroup", [None, 1])
@pytest.mark.parametrize("edit", [{"bound": 0.999}, {"side": "upper"}])
def test_no_gate_passes_on_an_edited_claim(subgroup, edit):
    certificate = certify_model(
        Reads(0), *predictions(300), metrics=["error", "f1"], subgroups=[0, 1] * 150
    )
    claim = certificate.claim("f1", subgroup=subgroup)
    document = json.loads(certificate.to_json())
    document["claims"][certificate.claims.index(claim)] |= edit
    with pytest.raises(ValueError, match=r"claim\('f1'.*recomputes"):
        read_whole(document).require("f1", 0.99, subgroup=subgroup, side=edit.get("side"))
    with pytest.raises(ValueError, match="does not verify"):
        read_whole(document).verify()


@pytest.mark.parametrize("metric", ["f1", "recall", "precision"])
def test_no_gate_passes_on_edited_counts(metric):
    document = unsealed(certify_model(Reads(0), *predictions(300), metrics=metric))
    document["measurements"][0]["totals"] = [0]
    with pytest.raises(ValueError, match="does not verify"):
        read_whole(document).require(metric, 0.1)


def test_a_draw_cannot_pass_for_a_finished_model():
    search = HammerGridSearchCV(Column(0), {}, metrics="f1").fit(*predictions(300))
    with pytest.raises(ValueError, match="does not verify"):
        read_whole(unsealed(search.certificate_) | {"evidence": "model"}).require("error", 0.9)


def test_a_claim_needs_its_measurement():
    document = extended("false_positive_rate")
    del document["measurements"][-1]
    with pytest.raises(ValueError, match="claims are not those"):
        read_whole(document)


def test_a_balanced_error_needs_every_class():
    document = unsealed(certify_model(Reads(0), *predictions(300)))
    for item in document["claims"] + document["measurements"]:
        item["family"] = item["family"].replace("classes", "some")
    with pytest.raises(ValueError, match="must follow the recalls of its own family"):
        read_whole(document).verify()


@pytest.mark.parametrize("totals", [[-1], [31], ["nan"]])
def test_impossible_counts_are_refused(totals):
    document = extended("false_positive_rate")
    document["measurements"][-1]["totals"] = totals
    with pytest.raises(ValueError, match="not a possible total over 30"):
        read_whole(document)


def test_details_and_figures_without_a_guarantee_are_held():
    details = {
        "library_version": "9.9",
        "digest": "sha256:00",
        "metadata": {"owner": "<b>", "tags": ["nan", 1, None, {"é": 0.5}]},
        "scoring": "roc_auc",
        "curve": [[0.0, 0.5], [0.1, 0.9]],
    }
    read_whole(json.loads(TEXT) | {"details": details}).verify()
    certificate = read_whole(json.loads(TEXT) | {"guaranteed": False, "indicative": True})
    certificate.verify()
    assert "confidence" not in str(certificate)
    with pytest.raises(ValueError, match=r"recomputes to 1\.0"):
        read_whole(json.loads(TEXT) | {"guaranteed": False}).verify()


@pytest.mark.parametrize("value", ["[" * 40 + "]" * 40, "1e999"])
def test_details_that_could_not_be_written_back_are_refused(value):
    with pytest.raises(ValueError, match="details must be"):
        Certificate.from_json(TEXT.replace('"details": {}', f'"details": {{"a": {value}}}'))
