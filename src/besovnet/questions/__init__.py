"""What users ask of a fit: contrasts, effects, explanations, indices and changes.

Each answer is documented by the estimator's method of the same name, in `estimator/effects.py` or
`estimator/analysis.py`.
"""
