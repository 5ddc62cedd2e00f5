"""The evidence on a pair of groups of cells: its gap, its markers and its verdict."""
