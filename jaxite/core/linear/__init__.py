"""Linear models: from data to a loss for each fold, and the tuning of its penalty."""
