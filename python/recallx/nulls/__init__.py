"""Null models of counts, and knockoffs drawn from them."""
