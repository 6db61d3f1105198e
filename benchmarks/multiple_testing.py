"""Check adjust_pvalues against R on a file of p-values, and show what a size prior buys."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from skhammer import CountPrior, adjust_pvalues

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="CSV with 'p', and 'by' from R's p.adjust(p, 'BY')")
    args = parser.parse_args()
    table = pd.read_csv(args.file, usecols=["p", "by"], dtype=str).map(float)
    differences = np.abs(adjust_pvalues(table.p) - table.by)
    print(f"Largest difference from R: {differences.max():.1e}")
    for size_prior in "harmonic", CountPrior([50]), CountPrior([150]):
        rejected = np.sum(adjust_pvalues(table.p, size_prior=size_prior) <= 0.05)
        print(f"Rejected at 0.05 with {size_prior}: {rejected}")
