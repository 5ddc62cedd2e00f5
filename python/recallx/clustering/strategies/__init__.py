"""The ways from counts to calibrated clusters."""
