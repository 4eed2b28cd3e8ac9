"""A fitted Parzen estimate and what can be asked of it, without scikit-learn."""
