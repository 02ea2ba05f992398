"""Individual effects. `estimator.py` is the entry."""
