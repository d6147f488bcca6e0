"""The scikit-learn face: settings and tables in, predictions out."""
