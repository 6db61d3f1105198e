"""Write synthetic_scans.csv beside this file. No row is a real patient.

Each made-up patient has one to six images, which look alike to both models.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

N_PATIENTS = 600

rng = np.random.default_rng(0)
patient = np.arange(N_PATIENTS).repeat(rng.integers(1, 7, N_PATIENTS))
sick = (rng.random(N_PATIENTS) < 0.3)[patient]
of_patient = rng.normal(size=N_PATIENTS)[patient]
log_odds = np.where(sick, 1.8, -1.8) + of_patient + rng.normal(size=patient.size)
rows = {
    "patient": patient,
    "sick": sick.astype(int),
    "new": expit(log_odds).round(2),
    "old": expit(log_odds + rng.normal(0, 1.8, patient.size)).round(2),
}
pd.DataFrame(rows).to_csv(Path(__file__).with_name("synthetic_scans.csv"), index=False)
