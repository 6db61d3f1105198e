"""From a search to an ONNX file with a certificate of its own."""

from pathlib import Path

import numpy as np
import onnxruntime
from skl2onnx import to_onnx
from sklearn.datasets import make_classification
from sklearn.svm import SVC

from skhammer import Certificate, HammerGridSearchCV, register_onnx_converters, transfer_certificate


class OnnxModel:
    def __init__(self, path: str) -> None:
        self.session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.session.run(None, {"X": X.astype(np.float32)})[0]


rows, labels = make_classification(9000, n_informative=5, class_sep=1.5, random_state=0)
X, unlabelled, fresh = np.split(rows, [1000, 4000])
y = labels[:1000]
search = HammerGridSearchCV(SVC(), {"C": [0.1, 1, 10]}, refit=True, random_state=0)
search.fit(X, y, X_unlabeled=unlabelled)

register_onnx_converters()
graph = to_onnx(search, X[:1].astype(np.float32), options={"zipmap": False})
Path("model.onnx").write_bytes(graph.SerializeToString())
certificate = transfer_certificate(search, OnnxModel("model.onnx"), fresh)
Path("proof.json").write_text(certificate.require("error", 0.1).to_json())

stored = Certificate.from_json(Path("proof.json").read_text())
stored.verify(OnnxModel("model.onnx"), fresh, baseline=search)
print(stored)
