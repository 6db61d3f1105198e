"""Certify a model on each data set, and print both bounds beside the error on unseen rows."""

import argparse
from pathlib import Path

from datasets import load
from sklearn.ensemble import HistGradientBoostingClassifier

from skhammer import HammerClassifier, certificate_table, cross_certify


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder",
        nargs="?",
        type=Path,
        help="CSV files with the label in the column 'target' (default: scikit-learn's own sets)",
    )
    parser.add_argument("--repeats", type=int, default=1)
    args = parser.parse_args()
    # Early stopping would make a stratified split, which a class of one training row breaks.
    booster = HistGradientBoostingClassifier(early_stopping=False, l2_regularization=1.0)
    model = HammerClassifier(booster, n_jobs=-1)
    results = {}
    for name, (X, y) in load(args.folder):
        results[name, len(y)] = cross_certify(model, X, y, n_repeats=args.repeats, random_state=0)
    print(certificate_table(results, names=["Data", "Rows"]), end="")


if __name__ == "__main__":
    main()
