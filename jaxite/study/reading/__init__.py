"""From the columns that the user names to subjects, arms and visits. `cohort.py` is the entry."""
