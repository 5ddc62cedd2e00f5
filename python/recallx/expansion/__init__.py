"""Predicting T-cell clonal expansion from expression: the scXpand method."""
