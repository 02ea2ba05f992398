"""Outcomes that were seen only in part: missed visits, censored times and short exposures."""
