"""The cross-fitted average effect. `fit.py` is the entry."""
