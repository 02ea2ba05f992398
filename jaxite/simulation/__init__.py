"""Studies with known effects, and scores of an estimate against them."""
