"""The one place where a table becomes arrays. `study.py` is the entry."""
