"""Standard errors and tests, in NumPy. `score_regression.py` is the entry."""
