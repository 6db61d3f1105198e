from pathlib import Path

import pandas as pd

from skhammer import certify_predictions

rows = pd.read_csv(Path(__file__).parent / "data/synthetic_loans.csv")
certificate = certify_predictions(
    None, rows["approved"], metrics="selection_rate_ratio", subgroups=rows["sex"], reference="M"
)
low, high = certificate.interval("selection_rate_ratio", subgroup="F")
print(f"Women are approved {low:.2f} to {high:.2f} times as often as men.")
