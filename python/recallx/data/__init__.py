"""The one gate for users' data: counts wherever they lie, metadata columns, and selections of genes."""
