library(testthat)
library(recallx)

test_check("recallx")
