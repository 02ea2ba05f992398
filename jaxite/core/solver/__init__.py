"""The one penalised solver. `path.py` is its entry; read that first."""
