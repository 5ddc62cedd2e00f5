"""Models that other programs trained."""
