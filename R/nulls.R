#' Fit and draw from the null models
#'
#' Maximum-likelihood fits of one gene's counts, and a sampler.
#'
#' @param x A vector of counts.
#' @param n The number of counts to draw. They follow [set.seed()].
#' @param lambda The mean of the Poisson part.
#' @param prop.zero The share of extra zeros.
#' @return `estimate_zi_poisson()` returns `lambda.hat` and `pi.hat`; counts with no more zeros than a Poisson's get
#'   their mean and 0. `estimate_negative_binomial()` returns `size` and `mu`, as in [stats::dnbinom()]; the size is
#'   `Inf`, the Poisson limit, when the variance does not exceed the mean. `rzipoisson()` returns integers.
#' @examplesIf recallx:::python_is_chosen()
#' set.seed(1)
#' estimate_zi_poisson(rzipoisson(5000, lambda = 4, prop.zero = 0.3))
#' estimate_negative_binomial(rnbinom(5000, size = 2, mu = 3))
#' @export
estimate_zi_poisson <- function(x) {
  fit <- call_core("estimate_zi_poisson", x = as_counts(x))
  list(lambda.hat = fit$lambda_hat, pi.hat = fit$pi_hat)
}

#' @rdname estimate_zi_poisson
#' @export
estimate_negative_binomial <- function(x) {
  call_core("estimate_negative_binomial", x = as_counts(x))
}

#' @rdname estimate_zi_poisson
#' @export
rzipoisson <- function(n, lambda, prop.zero) {
  call_core("rzipoisson", n = n, lam = lambda, prop_zero = prop.zero, seed = sample.int(.Machine$integer.max, 1))
}

as_counts <- function(x) {
  if (!is.numeric(x)) {
    fail("`x` is a ", class(x)[1], ". Give one gene's counts as a numeric vector.")
  }
  as_array(as.double(x))
}

#' Draw one knockoff for each variable feature
#'
#' The knockoffs of the published procedure, for inspection.
#'
#' @inheritParams FindClustersRecall
#' @return A Seurat object of knockoff counts under their genes' names. The feature metadata has each gene's fit:
#'   `mean` (apart from extra zeros), `size` and `zero_share`.
#' @examplesIf recallx:::python_is_chosen()
#' MakeKnockoffs(SimulateCounts(300), null_method = "NB", n_top_genes = 100)
#' @export
MakeKnockoffs <- function(seurat_obj, null_method = "ZIP", n_top_genes = 2000, assay = NULL, seed = 0, cores = NULL,
                          verbose = TRUE) {
  seurat_obj <- current_object(seurat_obj)
  seurat_from_parts(call_core(
    "knockoff_parts",
    adata = for_clustering(seurat_obj, counts_assay(seurat_obj, assay)), null_method = null_method,
    n_top_genes = n_top_genes, seed = seed, n_jobs = cores, verbose = verbose
  ))
}
