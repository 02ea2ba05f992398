"""The group-adaptive elastic net. `fit.py` is the entry."""
