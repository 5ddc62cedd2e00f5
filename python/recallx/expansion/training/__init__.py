"""Fitting models. Prediction imports nothing from here."""
