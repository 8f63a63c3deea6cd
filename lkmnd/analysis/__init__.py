"""Curves, verdicts and comparisons, computed from the measurements alone."""
