"""Threads, vector instructions, and the sparse kernels that everything else builds on."""
