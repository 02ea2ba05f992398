"""Saved models: `archive.py` is the file, `models.py` its content, `values.py` the notation."""
