"""The knockoff filter: rank-sum evidence for genes and knockoffs, and the threshold between them."""
