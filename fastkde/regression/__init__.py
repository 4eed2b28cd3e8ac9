"""Local polynomial regression, without scikit-learn."""
