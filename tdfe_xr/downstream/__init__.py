"""What comes before and after the three calls in a wider analysis."""
