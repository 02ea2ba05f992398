"""Generalised least squares for rows within subjects within clusters."""
