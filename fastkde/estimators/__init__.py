"""The estimators. They import scikit-learn, so the package loads them on first use."""
