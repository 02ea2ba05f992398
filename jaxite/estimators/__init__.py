"""Check the input, enter float64, call the core, and return NumPy and pandas."""
