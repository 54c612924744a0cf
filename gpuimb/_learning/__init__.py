"""How a model is fitted, and judged on rows that it has not seen.

    rows -> folds -> [ preprocess -> sampler -> learner ] -> scores -> calibration -> decision rule

The wrappers in `compose` and the comparison in `model_selection` both go through here, so the model
that is scored is the one that ships.
"""
