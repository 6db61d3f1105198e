from pathlib import Path

import pandas as pd

from skhammer import certificate_table, certify_predictions

rows = pd.read_csv(Path(__file__).parent / "data/synthetic_scans.csv")
new = {"y_pred": rows["new"] >= 0.5, "y_score": rows["new"]}
old = {"baseline": rows["old"] >= 0.5, "baseline_score": rows["old"]}
names = ["recall", "specificity", "precision", "npv", "f1", "roc_auc"]
names += ["f1_difference", "roc_auc_difference"]
certificate = certify_predictions(rows["sick"], **new, **old, groups=rows["patient"], metrics=names)
print(certificate_table(certificate, metrics=names))
