"""Clusters calibrated by knockoffs."""
