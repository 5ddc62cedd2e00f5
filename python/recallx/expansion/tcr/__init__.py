"""Labels of expansion from T-cell receptors."""
