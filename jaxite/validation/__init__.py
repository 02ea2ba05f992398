"""How far to trust a fitted effect: splits, the bootstrap, and intervals."""
