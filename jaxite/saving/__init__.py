"""Saved models: `archive.py` is the file, `models.py` what it holds, and `values.py` the notation."""
