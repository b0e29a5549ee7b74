#' Conditional logistic and Cox regression, with borrowing
#'
#' With no lender and no penalty these are [survival::clogit()] and [survival::coxph()]. Give
#' `external` to borrow from a model that was fitted to other people, even one that lacks some of
#' your terms, or `sources` to borrow from their data.
#'
#' R evaluates the formula, so its functions, contrasts, names and scope are R's. `strata()`,
#' `cluster()`, `offset()` and `x:strata(s)` work. `tt()`, `frailty()`, `pspline()`, `ridge()` and
#' multi-state outcomes do not. A level that no row has is dropped, as in [lm()].
#'
#' @section After borrowing:
#' Intervals and p-values stay valid whether or not the lender is right. They test your study's own
#' estimate, with more of the 5% on the lender's side, so they are not `coef` plus or minus 1.96
#' standard errors. See [klncc-methods] for what that means for `vcov()` and other packages.
#'
#' @section Further settings:
#' \describe{
#'   \item{`penalty.factor`}{A multiplier of `lambda` for each coefficient, or a vector named by
#'     coefficient or term, in which the rest are 1. Unlike glmnet's, it is not rescaled.}
#'   \item{`penalty.groups`}{Coefficients that enter and leave together: `"terms"`, a list of
#'     names, or a label for each coefficient.}
#'   \item{`standardize`}{Whether the penalty sees the columns at unit variance. `TRUE` by default.}
#'   \item{`cov.type`}{`"exchangeable"` gives ordinary Wald intervals around the borrowed estimate,
#'     which hold only if the lender's population has your coefficients.}
#'   \item{`firth`}{`TRUE` for Firth's penalised likelihood, which is finite under separation.}
#'   \item{`tol`}{The solver's tolerance, `1e-6` by default.}
#'   \item{`sampling`}{For absolute risk from sets that [kl_sample_ncc()] did not draw: a list that
#'     names the columns `set.time` and `at.risk`, with `case.fraction`, `caliper` (`FALSE` for
#'     none) and, after exact matching, `risk.stratum`.}
#'   \item{`surrogates`}{For a design: a one-sided formula of cheap terms that predict a marker.}
#' }
#'
#' @param formula As for `clogit` or `coxph`.
#' @param data A data frame, or a design from [kl_ncc()] or [kl_case_cohort()].
#' @param weights,subset,na.action,cluster As for `coxph`. The rows of a matched set share one
#'   weight. Clusters, and weights that are not whole numbers, give robust errors.
#' @param id The person, if people have several rows. Cross-validation keeps those together.
#' @param method,ties The likelihood for tied events, or for sets with several cases.
#' @param external A model to borrow from, in any form that [kl_external()] takes, or a named list
#'   of several.
#' @param eta How much to borrow from it. By default the data decide, term by term. A number from 0
#'   to `Inf` is the lender's weight; for several lenders, give a named vector.
#' @param sources Other data sets to borrow from; see [kl_sources()].
#' @param tau How far to favour your data over the sources, from 0 to 1.
#' @param lambda,alpha The elastic net's strength, and its mix from ridge (0) to lasso (1).
#' @param ... Further settings; see below.
#' @return A fit of class `klncc`; see [klncc-methods]. An adaptive fit's `agreement` has the
#'   lender's `slope`, and for each term the probability that it is `discordant`.
#' @seealso [kl_cv()] to tune `eta`, `tau` or `lambda`, and [kl_compare()] to see whether it helped.
#' @examples
#' kl_clogit(case ~ spontaneous + induced + strata(stratum), infert)
#'
#' # The earlier trial lends a model that lacks the new marker.
#' earlier <- coxph(Surv(edrel, rel) ~ factor(stage) + age, nwtco, subset = study == 3)
#' fit <- kl_coxph(Surv(edrel, rel) ~ factor(stage) + age + factor(histol), nwtco,
#'   subset = study == 4, external = earlier
#' )
#' summary(fit)
#' @export
kl_clogit <- function(formula, data, weights, subset, na.action,
                      method = c("exact", "approximate", "efron", "breslow"), external = NULL,
                      eta = NULL, sources = NULL, tau = NULL, lambda = 0, alpha = 1, ..., cluster, id) {
  method <- if (!missing(method)) one_of(method)
  settings <- list(
    method = method, external = external, eta = eta, sources = sources, tau = tau, lambda = lambda,
    alpha = alpha, ...
  )
  fit_once(match.call(), environment(), settings, matched = TRUE)
}

#' @rdname kl_clogit
#' @export
kl_coxph <- function(formula, data, weights, subset, na.action, ties = c("efron", "breslow"),
                     external = NULL, eta = NULL, sources = NULL, tau = NULL, lambda = 0, alpha = 1,
                     ..., cluster, id) {
  ties <- if (!missing(ties)) one_of(ties)
  settings <- list(
    ties = ties, external = external, eta = eta, sources = sources, tau = tau, lambda = lambda,
    alpha = alpha, ...
  )
  fit_once(match.call(), environment(), settings, matched = FALSE)
}

fit_once <- function(call, frame, settings, matched) {
  free_dead_fits() # before there is a frame that will hold the fit: R keeps a survivor for long
  new_fit(run_verb("fit", call, frame, settings, c(FIT_SETTINGS, "cov.type", "firth"), matched))
}

#' Files that R and Python both read
#'
#' `kl_save()` writes a fit as JSON, without the data's rows, for `kl_load()` or Python's
#' `klncc.load()`. Loading runs no code from the file. A loaded fit predicts, reports and lends.
#'
#' A fit with a term that only R can compute, such as a function of your own, is refused.
#' `saveRDS()` keeps any fit, but with its data, so use `kl_save()` to share one.
#'
#' @param fit A klncc fit.
#' @param file The path.
#' @param baseline Whether to add the baseline hazard, which absolute risk needs. It holds every
#'   event time, so share such a file as you would data.
#' @return `kl_save()` returns `file` invisibly, and `kl_load()` a fit.
#' @examples
#' file <- tempfile(fileext = ".json")
#' kl_save(kl_coxph(Surv(time, status) ~ splines::ns(age, 2) + sex, lung), file)
#' predict(kl_load(file), data.frame(age = 60, sex = 1:2))
#' @export
kl_save <- function(fit, file, baseline = FALSE) {
  ask("save", fit = require_fit(fit)$handle, path = path.expand(file), baseline = baseline)
  invisible(file)
}

#' @rdname kl_save
#' @export
kl_load <- function(file) {
  if (!utils::file_test("-f", file)) refuse("There is no file '", file, "'.")
  # The handle keeps the content, so the fit outlives the file.
  new_fit(list(handle = remote("load_fit", content = readBin(file, "raw", file.size(file)), name = file)))
}
