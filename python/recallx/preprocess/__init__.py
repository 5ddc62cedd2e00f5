"""From counts to a neighbour graph and its communities, by Seurat's conventions."""
