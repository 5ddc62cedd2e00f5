test_that("the sampler follows set.seed, and the fit recovers its parameters", {
  draw <- function(seed) withr::with_seed(seed, rzipoisson(20000, 4, 0.3))
  expect_identical(draw(1), draw(1))
  expect_false(identical(draw(1), draw(2)))
  expect_equal(estimate_zi_poisson(draw(1)), list(lambda.hat = 4, pi.hat = 0.3), tolerance = 0.03)
  expect_identical(rzipoisson(0, 1, 0.5), integer())
})

test_that("the negative binomial fit is at the maximum that R finds", {
  x <- withr::with_seed(1, rnbinom(2000, size = 0.7, mu = 30))
  best <- optimize(function(size) sum(dnbinom(x, size, mu = mean(x), log = TRUE)), c(0.01, 10), maximum = TRUE)
  expect_equal(estimate_negative_binomial(x), list(size = best$maximum, mu = mean(x)), tolerance = 1e-3)
  expect_identical(estimate_negative_binomial(3), list(size = Inf, mu = 3))
  expect_error(estimate_negative_binomial(c(1L, NA)), "none negative or missing")
})

test_that("knockoffs come back under their genes' names", {
  knockoffs <- MakeKnockoffs(three, "NB", n_top_genes = 100, verbose = FALSE)
  real <- counts_of(three)[rownames(knockoffs), ]
  expect_gt(cor(Matrix::rowMeans(counts_of(knockoffs)), Matrix::rowMeans(real)), 0.99)
})

test_that("the knockoffs are Python's", {
  python <- reticulate::import("recallx", convert = FALSE)
  drawn <- python$make_knockoffs(SeuratToAnnData(three), null_method = "NB-copula", verbose = FALSE)
  own <- MakeKnockoffs(three, null_method = "NB-copula", verbose = FALSE)
  expect_true(methods::validObject(counts_of(own)))
  expect_identical(own, AnnDataToSeurat(drawn))
})
