"""Individual treatment effects. `fit.py` is the entry, and `joint.py` the default method."""
