import numpy as np
import pytest
from sklearn import model_selection as selection
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

from skhammer import BootstrapSplit, HammerClassifier
from tests.helpers import Spy

ROWS = np.arange(120)
X = ROWS[:, None]
Y = np.random.default_rng(0).integers(2, size=120)
GROUPS = ROWS // 4


def training_rows(cv, y=Y, groups=None):
    model = HammerClassifier(Spy(), cv=cv, random_state=0).fit(X, y, groups=groups)
    return [member.X_.ravel().tolist() for member in model.estimators_], model.certificate_


@pytest.mark.parametrize(
    ("cv", "samples"),
    [(None, [42] * 10), (0.25, [30]), (3, [40] * 3), (selection.ShuffleSplit(2), [12] * 2)],
)
def test_splits_are_seeded_and_never_see_the_labels(cv, samples):
    rows, certificate = training_rows(cv)
    assert certificate.member_samples.tolist() == samples
    assert rows == training_rows(cv, np.sort(Y))[0]
    assert getattr(cv, "random_state", None) is None


@pytest.mark.parametrize(
    "cv",
    [
        selection.KFold(3),
        selection.ShuffleSplit(3, random_state=5),
        selection.PredefinedSplit(ROWS % 3),
        BootstrapSplit(3, random_state=5),
    ],
)
@pytest.mark.filterwarnings("ignore:.*the bound is not guaranteed")
def test_a_splitter_is_followed_exactly(cv):
    assert training_rows(cv)[0] == [train.tolist() for train, _ in cv.split(X, None)]


@pytest.mark.filterwarnings("ignore:.*the bound is not guaranteed")
def test_the_measured_model_is_the_returned_one(data):
    class Once(selection.ShuffleSplit):
        def split(self, X, y=None, groups=None):
            for pair in selection.ShuffleSplit(3, test_size=0.5).split(X):
                made.append(pair)
                yield pair

    made, (X, y) = [], data
    model = HammerClassifier(GaussianNB(), cv=Once(3)).fit(X, y)
    train, test = made[model.certificate_.member]
    assert len(made) == 3
    assert model.certificate_.empirical_risk == np.mean(model.predict(X[test]) != y[test])
    np.testing.assert_allclose(model.estimator_.theta_, GaussianNB().fit(X[train], y[train]).theta_)


class ByLabel(selection.KFold):
    def split(self, X, y=None, groups=None):
        return selection.StratifiedKFold().split(X, y)


class Miscounted(selection.KFold):
    def get_n_splits(self, X=None, y=None, groups=None):
        return 2


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        (selection.StratifiedKFold(), "by their labels.*Pass cv=None"),
        (selection.StratifiedShuffleSplit(), "by their labels"),
        (selection.RepeatedStratifiedKFold(), "by their labels"),
        (ByLabel(), "not shown X or the labels"),
        (Miscounted(), "promised"),
        (selection.GroupKFold(), r"groups=\.\.\."),
        (selection.LeavePOut(20), "limit"),
        ([(ROWS[:61], ROWS[60:])], "overlap at row 60"),
        ([(ROWS[:60], [])], "test part of split 0 is empty"),
        ([(ROWS[:60], [70, 70])], "repeats row 70"),
        ([(ROWS, [-1])], "positions from 0 to 119"),
        ([(ROWS[:60], [120])], "positions from 0 to 119"),
        ([ROWS], "pair"),
        (iter([]), "no splits"),
        ("prefit", "splitter"),
        (True, "splitter"),
        (1, "at least 2"),
        (1.0, "share"),
    ],
)
def test_splits_that_void_the_bound(cv, message):
    with pytest.raises(ValueError, match=message):
        training_rows(cv)


class Stored:
    def __init__(self, pairs):
        self.pairs = pairs

    def split(self, X, y=None, groups=None):
        return iter(self.pairs)

    def get_n_splits(self, X=None, y=None, groups=None):
        return len(self.pairs)


STRATIFIED = list(selection.StratifiedShuffleSplit(3, test_size=0.5, random_state=0).split(X, Y))
BALANCED = list(selection.GroupKFold(3).split(X, groups=GROUPS))


class InDisguise(selection.ShuffleSplit):
    def split(self, X, y=None, groups=None):
        return iter(STRATIFIED)


@pytest.mark.parametrize(
    ("cv", "groups", "cause"),
    [
        (STRATIFIED, None, "Index pairs"),
        (iter(STRATIFIED), None, "Index pairs"),
        (selection.check_cv(STRATIFIED), None, "Index pairs"),
        (Stored(STRATIFIED), None, "Stored is not known"),
        (InDisguise(3), None, "InDisguise is not known"),
        (BALANCED, GROUPS, "Index pairs"),
        (BALANCED, None, "pass groups="),
        (selection.PredefinedSplit(GROUPS % 3), GROUPS, "predefined"),
        (selection.TimeSeriesSplit(2), None, "TimeSeriesSplit"),
        (selection.TimeSeriesSplit(2), GROUPS, "TimeSeriesSplit"),
    ],
)
def test_splits_that_may_not_be_random_are_not_guaranteed(cv, groups, cause):
    with pytest.warns(UserWarning, match=cause):
        certificate = training_rows(cv, groups=groups)[1]
    assert not certificate.guaranteed
    assert certificate.bound < 1
    assert cause in certificate.caveats[0]


@pytest.mark.parametrize("y", [Y, np.sort(Y), ROWS >= 117], ids=["mixed", "sorted", "rare class"])
def test_an_unshuffled_k_fold_is_not_guaranteed(y):
    with pytest.warns(UserWarning, match="not guaranteed"):
        certificate = training_rows(selection.KFold(3), y)[1]
    assert not certificate.guaranteed
    assert "shuffle=True" in certificate.caveats[0]


@pytest.mark.parametrize(
    ("cv", "groups"),
    [
        (selection.ShuffleSplit(2), None),
        (selection.KFold(2, shuffle=True), None),
        (selection.RepeatedKFold(n_splits=2, n_repeats=2), None),
        (BootstrapSplit(2), None),
        (selection.KFold(2), GROUPS),
        (selection.GroupKFold(2), GROUPS),
        (selection.GroupShuffleSplit(2), GROUPS),
    ],
)
def test_random_splitters_are_guaranteed_even_on_sorted_labels(cv, groups):
    certificate = training_rows(cv, np.sort(Y), groups)[1]
    assert certificate.guaranteed
    assert not certificate.caveats


def test_a_splitter_of_rows_cannot_split_groups():
    with pytest.raises(ValueError, match="pass splits of rows as a list of pairs"):
        training_rows(Stored(BALANCED), groups=GROUPS)


def test_rows_sorted_by_label_do_as_well(hammer, data):
    X, y = data
    order = np.argsort(y)
    model = hammer(LogisticRegression()).fit(X[order], y[order])
    assert model.score(X, y) > hammer(LogisticRegression()).fit(X, y).score(X, y) - 0.04


@pytest.mark.parametrize(
    "cv", [None, 0.5, 3, BootstrapSplit(3), selection.GroupKFold(3), selection.KFold(3)]
)
def test_groups_stay_whole(cv):
    groups = np.array([f"patient {i % 30}" for i in ROWS])
    rows, certificate = training_rows(cv, groups=groups)
    for train, samples in zip(rows, certificate.member_samples, strict=True):
        assert set(train) == set(ROWS[np.isin(groups, groups[train])])
        assert samples == 30 - len(set(groups[train]))


@pytest.mark.filterwarnings("ignore:.*the bound is not guaranteed")
def test_index_pairs_must_keep_groups_whole():
    assert training_rows([(ROWS[:60], ROWS[60:])], groups=ROWS // 4)[1].n_samples == 15
    with pytest.raises(ValueError, match="some rows of a group"):
        training_rows([(ROWS[:61], ROWS[61:])], groups=ROWS // 4)


@pytest.mark.parametrize(("max_samples", "n", "size"), [(1.0, 2, 2), (0.5, 50, 25), (7, 50, 7)])
def test_bootstrap_holds_out_exactly_the_rest(max_samples, n, size):
    splits = list(BootstrapSplit(20, max_samples=max_samples, random_state=0).split(ROWS[:n]))
    assert len(splits) == 20
    for train, test in splits:
        assert len(train) == size
        assert set(test) == set(range(n)) - set(train) != set()


@pytest.mark.parametrize("options", [{"n_splits": 0}, {"max_samples": 1.5}, {"max_samples": 121}])
def test_bad_bootstrap(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        next(BootstrapSplit(**options).split(X))


def test_an_unshuffled_splitter_does_not_sort_groups_by_size():
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.repeat(np.arange(400), [1, 30] * 200))
    model = HammerClassifier(Spy(), cv=selection.KFold(4), random_state=0)
    model.fit(groups[:, None], groups % 2, groups=groups)
    np.testing.assert_allclose(model.certificate_.member_risks, 0.5, atol=0.15)
