"""Elastic nets on a feature matrix: `paths.py` and `group_adaptive.py` are the entries."""
