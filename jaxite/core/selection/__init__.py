"""Regression on terms that the marginal likelihood selects. `search.py` is the entry."""
