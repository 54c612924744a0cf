"""Which of the peer's tests do not apply, and which fail on purpose. Keys are glob patterns."""

import sklearn

_NO_SUCH_PART = "gpuimb has no such part"
_INTERNAL = "tests the peer's internals, packaging or docstring format"

FILES_LEFT_OUT = {
    "keras/*": _NO_SUCH_PART,
    "tensorflow/*": _NO_SUCH_PART,
    "datasets/tests/test_zenodo.py": _NO_SUCH_PART,
    "tests/test_docstring_parameters.py": _INTERNAL,
    "tests/test_exceptions.py": _INTERNAL,
    "tests/test_public_functions.py": _INTERNAL,
    "utils/tests/test_deprecation.py": _INTERNAL,
    "utils/tests/test_docstring.py": _INTERNAL,
    "utils/tests/test_estimator_checks.py": _INTERNAL,
    "utils/tests/test_min_dependencies.py": _INTERNAL,
    "utils/tests/test_show_versions.py": _INTERNAL,
    "utils/tests/test_testing.py": _INTERNAL,
}

TESTS_LEFT_OUT = {
    "test_validation.py::test_arrays_transformer_*": _INTERNAL,
    "test_validation.py::test_deprecate_positional_args_*": _INTERNAL,
    "test_validation.py::test_is_neighbors_object*": _INTERNAL,
    "test_common.py::test_all_estimator_no_base_class*": _INTERNAL,
    "test_common.py::test_check_param_validation*": "reads scikit-learn's private constraints",
    "test_pipeline.py::test_pipeline_param_validation": "reads scikit-learn's private constraints",
}

_TYPE_ERROR = "a cell that is no number raises ValueError, and the check wants TypeError"
_ANY_SHAPE = "the random samplers never read X, so they take any shape"

EXPECTED_FAILURES = {
    "test_smote_*.py::test_parallelisation": "calls a private method of the peer",
    "test_validation.py::test_sampling_strategy_float_error_not_binary": (
        "a ratio works on several classes"
    ),
    "test_pipeline.py::test_pipeline_with_step_that_it_is_pipeline": (
        "an inner pipeline may hold samplers, where the peer refuses one"
    ),
    "test_bagging.py::test_max_samples_consistency": "reads a private attribute of scikit-learn",
    "test_classification.py::test_geometric_mean_sample_weight*weighted*": (
        "the peer counts true negatives as rows less weights, and gpuimb weighs them"
    ),
    "test_smote_nc.py::test_smotenc_categorical_encoder_dropped_columns*": (
        "SMOTENC searches on category codes, so an encoder that drops a column does no harm"
    ),
    **{
        f"test_common.py::*[[]{name}(*check_sample_weight_equivalence*": (
            "takes sample_weight, unlike the peer's, and a weight is not a repeated row to a draw"
        )
        for name in (
            "BalancedBaggingClassifier",
            "EasyEnsembleClassifier",
            "SelfPacedEnsembleClassifier",
        )
    },
    "test_common.py::*[[]Random*Sampler(*check_estimators_empty_data_messages*": _ANY_SHAPE,
    "test_common.py::*[[]Random*Sampler(*check_fit1d*": _ANY_SHAPE,
    "test_common.py::*[[]SMOTEN(*check_estimators_nan_inf*": "to SMOTEN, inf is one more category",
    **{
        f"test_common.py::*[[]{name}(*check_dtype_object*": _TYPE_ERROR
        for name in (
            *("ADASYN", "*SMOTE", "SMOTEENN", "SMOTETomek", "FunctionSampler", "AllKNN"),
            *("*NearestNeighbour*", "ClusterCentroids", "InstanceHardnessThreshold", "NearMiss"),
            *("NeighbourhoodCleaningRule", "OneSidedSelection", "TomekLinks"),
            *("ProWSyn", "SMOTEIPF"),
        )
    },
}

if tuple(map(int, sklearn.__version__.split(".")[:2])) >= (1, 8):
    EXPECTED_FAILURES["test_pipeline.py::test_pipeline_warns_not_fitted*"] = (
        "an unfitted pipeline raises, as scikit-learn's does, where the peer's still warns"
    )
