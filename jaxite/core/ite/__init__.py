"""Individual treatment effects. `fit.py` is the entry."""
