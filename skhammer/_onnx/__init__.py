"""Export the estimators to ONNX. Its packages are imported only inside functions."""

from .converters import register


def register_onnx_converters() -> None:
    """Let skl2onnx convert every estimator of this package, alone or in a Pipeline.

    Call it before ``skl2onnx.to_onnx``. A second call changes nothing. It also adds converters for
    ``FrozenEstimator`` and ``RandomizedSearchCV``, if skl2onnx has none.

    A classifier's graph has these outputs:

    1. The label that ``predict`` gives, with any threshold applied. Booleans and whole floats
       become int64, as elsewhere in skl2onnx.
    2. ``predict_proba``, by ``classes_``. For a model without it, or with the option
       ``raw_scores``, it is ``decision_function``, and a binary one comes as ``[-d, d]``.
    3. For :class:`HammerSelectiveClassifier`, the boolean ``answers``.

    The options ``zipmap``, ``raw_scores`` and ``output_class_labels`` are passed as usual.

    The classifier inside is first converted alone, and run in onnxruntime on a few hundred trial
    rows. If that graph does not give its labels and scores, the conversion raises a ValueError. In
    single precision, a threshold moves by a little more than the rounding error, so that rows whose
    scores tie at it stay on the certified side.

    The graph is still another model than the certified one, and may differ on a few rows.

    Raises
    ------
    ImportError
        Without the extra: ``pip install ".[onnx]"`` in a clone.
    """
    try:
        import onnxruntime  # noqa: F401
        import skl2onnx  # noqa: F401
    except ImportError as error:
        raise ImportError(
            f"register_onnx_converters needs skl2onnx and onnxruntime, but got: {error}. Run "
            'pip install ".[onnx]" in a clone, which also picks a scikit-learn that they work with.'
        ) from error
    register()
