import contextlib
import copy
import json
import pickle
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeClassifier

from skhammer import (
    Certificate,
    CountPrior,
    FractionPrior,
    HammerClassifier,
    SetCertificate,
    certify,
    certify_set,
)

WRONG = np.random.default_rng(0).random((200, 6)) < 0.2


def examples():
    X, y = load_iris(return_X_y=True)
    tree = HammerClassifier(DecisionTreeClassifier(), {"max_depth": [-1, 2]}, cv=2, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        yield tree.fit(X, np.array(["a", 'é"\n', "=1"])[y]).certificate_
        tree.set_params(cost_matrix=3 - 3 * np.eye(3))
        yield tree.fit(X, y, groups=np.arange(150) % 50).certificate_
        yield certify(WRONG, size_prior=CountPrior([9]), random_state=0)
    yield certify(WRONG, temperature=np.inf, random_state=0)
    yield certify(WRONG * 0.7, size_prior=FractionPrior(), random_state=0)
    yield certify_set(WRONG, [4, 1])
    yield certify_set(WRONG, [], size_prior=CountPrior([1, 2], [0.1, 3]))


EXAMPLES = list(examples())
TEXT = EXAMPLES[0].to_json()


@pytest.mark.parametrize("original", EXAMPLES)
def test_round_trips(original):
    json.loads(original.to_json(), parse_constant=pytest.fail)
    read = type(original).from_json(original.to_json())
    for other in (read, pickle.loads(pickle.dumps(original)), copy.deepcopy(original)):
        other.verify()
        assert other == original
        assert str(other) == str(original)
        assert not other.prior.flags.writeable
    assert [other is original for other in EXAMPLES] == [other == read for other in EXAMPLES]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TEXT,
        TEXT.replace("\n", "\r\n"),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace(".0,", ","),
        json.dumps(json.loads(TEXT, parse_int=float)),
        json.dumps(json.loads(TEXT), sort_keys=True, indent="\t", ensure_ascii=False),
    ],
    ids=range(7),
)
def test_resaving_changes_nothing(text):
    assert Certificate.from_json(text) == EXAMPLES[0]


def edited(original, field, change):
    document = json.loads(original.to_json())
    if isinstance(document[field], list):
        document[field][-1] = change(document[field][-1])
    else:
        document[field] = change(document[field])
    return type(original).from_json(json.dumps(document))


FIGURES = (
    "bound empirical_risk log_density log_level average_bound sharp_average_bound k kl "
    "average_empirical_risk balanced_error_bound class_bounds member_risks posterior prior"
)


@pytest.mark.parametrize(
    ("index", "field"),
    [(0, name) for name in FIGURES.split()]
    + [(5, name) for name in ("bounds", "empirical_risks", "log_levels")],
)
def test_verify_names_the_field_but_allows_last_digits(index, field):
    edited(EXAMPLES[index], field, lambda value: value * (1 - 1e-15)).verify()
    with pytest.raises(ValueError, match=rf"\b{field}\b"):
        edited(EXAMPLES[index], field, lambda value: value * (1 - 1e-7)).verify()


@pytest.mark.parametrize(
    "field",
    [
        "n_samples",
        "n_members",
        "n_choices",
        "member_losses",
        "member_samples",
        "class_errors",
        "class_samples",
        "temperature",
        "max_loss",
    ],
)
def test_verify_catches_changed_counts(field):
    with pytest.raises(ValueError, match="bound" if field == "n_choices" else field):
        edited(EXAMPLES[0], field, lambda value: value + 1).verify()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT[:-20], "truncated"),
        ("", "not valid JSON"),
        (b"\xff\x00\xfe", "not valid JSON"),
        ("[" * 10**6, "nested too deeply"),
        ("[]", "JSON object"),
        ("{}", "schema_version"),
        (TEXT.replace('"schema_version": 2', '"schema_version": 3'), "Upgrade"),
        (TEXT.replace('"nan"', "NaN"), "must be a number; got nan"),
        (TEXT.replace('"kl"', '"bound"'), "appears twice"),
        (TEXT.replace('"kl"', '"lk"'), "lacks the field 'kl'"),
        (TEXT.replace('"kl"', '"x": 1, "kl"'), "unknown field 'x'"),
        (TEXT.replace('"power"', '"os.system"'), "size_prior"),
        (TEXT.replace('"delta": 0.05', '"delta": 1e999'), "delta"),
        (TEXT.replace('"n_choices": 1', '"n_choices": true'), "n_choices"),
        (EXAMPLES[5].to_json(), "kind"),
        (None, "str or bytes"),
    ],
    ids=range(16),
)
def test_bad_files(text, message):
    with pytest.raises(ValueError, match=message):
        Certificate.from_json(text)


def test_an_oversized_file_is_not_parsed():
    with pytest.raises(ValueError, match="limit"):
        SetCertificate.from_json(bytes(2**28 + 1))


scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-2, 10),
    st.sampled_from([2**62, 10**400, "nan", "inf", "-inf", "power", "group", "cost", "binomial"]),
    st.floats(),
    st.text(max_size=3),
)
keys = st.sampled_from(["type", "k", "sizes", "weights", "fraction"])
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(keys, inner), max_leaves=6
)


@settings(max_examples=600)
@given(st.sampled_from(EXAMPLES), st.integers(0, 999), st.integers(0, 9), scalars | values)
def test_any_edit_is_read_or_refused_with_a_value_error(original, which, where, value):
    parent = document = json.loads(original.to_json())
    key = sorted(document)[which % len(document)]
    if where and isinstance(inner := document[key], list | dict) and inner:
        parent, key = (
            inner,
            (list(inner) if isinstance(inner, dict) else range(len(inner)))[where % len(inner)],
        )
    parent[key] = value
    try:
        read = type(original).from_json(json.dumps(document))
    except ValueError:
        return
    assert type(read).from_json(read.to_json()).to_json() == read.to_json()
    assert "<table>" in read._repr_html_()
    with contextlib.suppress(ValueError):
        read.verify()


@given(st.binary() | st.text())
def test_noise_is_refused(noise):
    with pytest.raises(ValueError, match=r"JSON|schema_version"):
        Certificate.from_json(noise)
