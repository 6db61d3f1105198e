"""The mathematics of the paper, on NumPy and SciPy alone."""
