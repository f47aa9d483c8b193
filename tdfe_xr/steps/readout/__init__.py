"""What is worked out from a result only on demand: intervals, group means and normalised values."""
