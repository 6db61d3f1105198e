"""Scores in one column or two, in any kind of table."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, log_softmax, softmax
from sklearn.metrics import brier_score_loss, roc_auc_score

from skhammer import HammerGridSearchCV, certify_model, certify_predictions
from tests.inputs.helpers import PLAIN, N, Says, Y

RNG = np.random.default_rng(1)
MARGIN = 2 * Y - 1 + RNG.normal(size=N)
SHARED = 3 * RNG.normal(size=N)
LOGITS = np.column_stack([SHARED - MARGIN / 2, SHARED + MARGIN / 2])
CHANCE = expit(MARGIN)
AUC = pytest.approx(roc_auc_score(Y, MARGIN))
BRIER = pytest.approx(brier_score_loss(Y, CHANCE))
TABLES = {
    "pandas": pd.DataFrame,
    "polars": lambda columns: pytest.importorskip("polars").DataFrame(columns),
    "arrow": lambda columns: pytest.importorskip("pyarrow").table(columns),
}


def observed(y, y_score, metric="roc_auc", **options):
    return certify_predictions(y, y_score=y_score, metrics=metric, **options).claims[0].observed


@pytest.mark.parametrize("container", PLAIN)
def test_one_column_in_any_container(container):
    assert observed(Y, PLAIN[container](CHANCE.tolist())) == AUC
    with pytest.raises(ValueError, match="y_score has a missing value, at row 599"):
        observed(Y, PLAIN[container]([*CHANCE[:-1].tolist(), None]))


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("names", [("a", "b"), (1, 2), (0, 1), (False, True)], ids=str)
@pytest.mark.parametrize("positive", [None, 0, 1])
def test_two_columns_are_read_by_name(table, names, positive):
    scores = TABLES[table]({str(names[1]): CHANCE, str(names[0]): 1 - CHANCE})
    y = np.array(names)[Y]
    options = {} if positive is None else {"pos_label": names[positive]}
    assert observed(y, scores, **options) == AUC
    assert observed(y, scores, "brier", **options) == BRIER


@pytest.mark.parametrize("table", TABLES)
def test_columns_with_other_names_must_be_in_order(table):
    assert observed(Y, TABLES[table]({"p0": 1 - CHANCE, "p1": CHANCE})) == AUC
    with pytest.raises(ValueError, match="named by their classes"):
        observed(Y, TABLES[table]({"p1": CHANCE, "p0": 1 - CHANCE}))
    with pytest.raises(ValueError, match="Pass only the column of pos_label"):
        observed(np.array(["ok", "fraud"])[Y], TABLES[table]({"fraud": CHANCE}))
    with pytest.raises(ValueError, match=r"\['id', 'score'\], are not named by the classes"):
        observed(Y, TABLES[table]({"id": np.arange(N), "score": CHANCE}))
    assert observed(Y, TABLES[table]({"1": LOGITS[:, 1], "0": LOGITS[:, 0]})) == AUC


def test_a_column_with_both_scores_in_each_cell():
    assert observed(Y, pd.Series(list(LOGITS))) == AUC


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize(
    "scores", [LOGITS, log_softmax(LOGITS, axis=1), 100 * softmax(LOGITS, axis=1)], ids=range(3)
)
def test_two_columns_count_by_their_difference(scores, positive):
    certificate = certify_predictions(Y, y_score=scores, pos_label=positive)
    assert certificate.claim("roc_auc").observed == AUC
    certificate.verify(y_true=Y, y_score=scores)
    with pytest.raises(ValueError, match="do not add up to 1"):
        observed(Y, scores, "brier")


def test_probabilities_near_zero_keep_their_order():
    tiny = expit(MARGIN - 60)
    assert observed(Y, np.column_stack([1 - tiny, tiny])) == AUC


class GivesLogits(Says):
    def predict(self, X):
        return X.argmax(axis=1)

    def decision_function(self, X):
        return X


def test_a_model_with_two_logits():
    certificate = certify_model(GivesLogits().fit(), LOGITS, Y, metrics="roc_auc")
    assert certificate.claim("roc_auc").observed == AUC
    certificate.verify(GivesLogits().fit(), LOGITS, Y)
    search = HammerGridSearchCV(GivesLogits(), {}, metrics=["error", "roc_auc"], random_state=0)
    rows = search.fit(LOGITS, Y).held_out_
    expected = roc_auc_score(Y[rows], MARGIN[rows])
    assert search.certificate_.claim("roc_auc").observed == pytest.approx(expected)


def test_the_auc_follows_scikit_learn_and_the_brier_score_needs_its_class():
    y = np.array(["ok", "fraud"])[Y]
    assert observed(y, 1 - CHANCE) == pytest.approx(roc_auc_score(y, 1 - CHANCE))
    with pytest.warns(UserWarning, match="lower on the positive class, 'ok'"):
        assert observed(y, CHANCE) == pytest.approx(roc_auc_score(y, CHANCE))
    with pytest.raises(ValueError, match="Name it with pos_label="):
        observed(y, CHANCE, "brier")
    assert observed(y, CHANCE, "brier", pos_label="fraud") == BRIER
