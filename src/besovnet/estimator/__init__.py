"""The scikit-learn estimators, and their cross-validation."""
