"""Folds, splits and bootstrap draws as weights, and procedures mapped over them."""
