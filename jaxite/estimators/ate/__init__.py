"""Average effects. `estimator.py` is the entry."""
