"""One self-contained HTML page for a fitted model. `write.py` is the entry."""
