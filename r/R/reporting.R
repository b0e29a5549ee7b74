#' Tests of terms, of nested fits and of proportional hazards
#'
#' For one fit, `anova()` tests each term given all the others but the interactions that contain it,
#' as `car::Anova()` does. Unlike `anova.coxph()`, it does not depend on the terms' order. A spline
#' has a second row, which tests it against a straight line. For several fits, it tests each within
#' the next. `kl_zph()` is [survival::cox.zph()], for an ordinary Cox fit.
#'
#' @param object,fit A klncc fit with no penalty.
#' @param ... Larger fits to the same rows.
#' @param test `"auto"` uses the likelihood ratio where that is valid. After borrowing, or with
#'   robust errors, it uses Wald's test of the study's own estimate.
#' @param transform The scale of time.
#' @return `anova()` returns an `anova` table, and `kl_zph()` a data frame.
#' @examples
#' fit <- kl_coxph(Surv(edrel, rel) ~ factor(stage) + splines::ns(age, 3), nwtco)
#' anova(fit)
#' anova(update(fit, . ~ . - factor(stage)), fit)
#' kl_zph(fit)
#' @export
anova.klncc <- function(object, ..., test = c("auto", "lr", "wald")) {
  fits <- lapply(list(object, ...), require_fit)
  test <- sub("^(chisq|lrt)$", "lr", tolower(test))
  found <- ask("anova", fits = unname(lapply(fits, `[[`, "handle")), test = one_of(test))
  table <- if (is.null(found$denominator.df)) {
    data.frame(Chisq = found$statistic, Df = found$df, `Pr(>Chi)` = found$p.value, check.names = FALSE)
  } else {
    data.frame(F = found$statistic, Df = found$df, Den.Df = found$denominator.df, `Pr(>F)` = found$p.value, check.names = FALSE)
  }
  row.names(table) <- make.unique(found$term)
  what <- if (length(fits) == 1) "Each term, given the others (type II)" else "The terms that each fit adds"
  heading <- paste0(what, "\nTest: ", toString(unique(found$test)), "\n")
  structure(table, heading = heading, class = c("anova", "data.frame"))
}

#' @rdname anova.klncc
#' @export
kl_zph <- function(fit, transform = c("km", "rank", "identity", "log")) {
  ask("proportional_hazards", fit = require_fit(fit)$handle, transform = one_of(transform))
}

#' @exportS3Method car::Anova
Anova.klncc <- function(mod, type = 2, test.statistic = "auto", ...) {
  refuse_unused(...)
  if (!type %in% c("2", "II")) refuse("klncc has only type II tests. For others, use car::linearHypothesis().")
  anova(mod, test = test.statistic)
}

#' @exportS3Method car::linearHypothesis
linearHypothesis.klncc <- function(model, hypothesis.matrix, ...) {
  if (!is.null(model$table[["df"]])) refuse("A pooled fit needs F tests. Use anova() or kl_contrast().")
  # The default method pairs coef() with vcov(), so it gets the estimate that the covariance is of.
  own <- !is.null(model$own)
  if (own) model$coefficients <- model$own
  model["own"] <- list(NULL)
  default <- utils::getS3method("linearHypothesis", "default", envir = asNamespace("car"))
  if (is.null(model$inputs)) model$inputs$formula <- ~.
  table <- default(model, hypothesis.matrix, ..., error.df = Inf)
  attr(table, "heading") <- c(attr(table, "heading"), if (own) "The test is of the study's own estimate.\n")
  table
}

#' Contrasts and dose-response curves
#'
#' `kl_contrast()` gives the log ratio of each row of `newdata` against `reference`, and
#' `kl_curve()` that along one variable. Both have the fit's own kind of interval, so they stay
#' valid after borrowing.
#'
#' @param fit A klncc fit.
#' @param newdata The covariates' values. A variable that is left out is held equal on both sides.
#' @param reference For a contrast, the same variables in one row, or in as many as `newdata`. For
#'   a curve, the value at which the ratio is 1: by default the reference level, or about the median.
#' @param variable The name of a column of the data, such as `"age"` for `ns(age, 3)`.
#' @param values Where to compute the curve. By default, from about the 1st to the 99th percentile.
#' @param by The name of a column that `variable` interacts with, or a named list of such columns'
#'   values.
#' @param level The confidence level.
#' @param x A curve.
#' @param ... Graphical parameters.
#' @return A data frame with `estimate`, `conf.low`, `conf.high` and `p.value`, on the log scale.
#'   Its `std.error` is named `own.std.error` after borrowing.
#' @examples
#' fit <- kl_coxph(Surv(edrel, rel) ~ factor(stage) + splines::ns(age, 3), nwtco)
#' kl_contrast(fit, data.frame(stage = 3:4), data.frame(stage = 2))
#' plot(kl_curve(fit, "age"))
#' @export
kl_contrast <- function(fit, newdata, reference, level = 0.95) {
  fit <- require_fit(fit)
  data <- new_rows(list(fit), newdata, partial = TRUE)
  reference <- new_rows(list(fit), reference, "reference", partial = TRUE)
  found <- ask("contrast", fit = fit$handle, data = data, reference = reference, level = level)
  structure(with_own_errors(found, fit), row.names = .row_names_info(data, 0L))
}

with_own_errors <- function(table, fit) {
  if (!is.null(fit$own)) names(table)[names(table) == "std.error"] <- "own.std.error"
  table
}

#' @rdname kl_contrast
#' @export
kl_curve <- function(fit, variable, reference = NULL, values = NULL, by = NULL, level = 0.95) {
  fit <- require_fit(fit)
  listed <- function(x) as.list(unname(as.vector(x)))
  options <- list(
    reference = unname(as.vector(reference)), values = if (!is.null(values)) listed(values),
    by = if (is.list(by)) lapply(by, listed) else by, level = level
  )
  found <- ask("curve", fit = fit$handle, variable = variable, options = keywords(options))
  structure(with_own_errors(found, fit), effect = fit$effect, class = c("klncc_curve", "data.frame"))
}

#' @rdname kl_contrast
#' @export
plot.klncc_curve <- function(x, ...) {
  along <- match("estimate", names(x)) - 1
  is_number <- is.numeric(x[[along]])
  at <- if (is_number) x[[along]] else match(x[[along]], unique(x[[along]]))
  ratios <- exp(as.matrix(x[c("estimate", "conf.low", "conf.high")]))
  draw(range(at), range(ratios, finite = TRUE), list(...),
    type = "n", log = "y", xaxt = if (is_number) "s" else "n", xlab = names(x)[along], ylab = attr(x, "effect")
  )
  if (!is_number) graphics::axis(1, unique(at), unique(x[[along]]))
  graphics::abline(h = 1, lty = 3)
  groups <- split(seq_along(at), if (along > 1) x[seq_len(along - 1)] else 1, drop = TRUE)
  for (k in seq_along(groups)) {
    rows <- groups[[k]]
    if (is_number && length(rows) > 10) {
      graphics::matlines(at[rows], ratios[rows, ], lty = c(1, 2, 2), col = k)
    } else {
      graphics::points(at[rows], ratios[rows, 1], pch = 16, col = k)
      graphics::segments(at[rows], ratios[rows, 2], at[rows], ratios[rows, 3], col = k)
    }
  }
  if (along > 1) {
    graphics::legend("topleft", names(groups), col = seq_along(groups), lty = 1, bty = "n", title = toString(names(x)[seq_len(along - 1)]))
  }
  invisible(x)
}

#' A table for the paper
#'
#' Lays out the ratios of one or more fits, with a row for each level of a factor and its counts.
#'
#' @param ... Fits, named by their headings. A list of fits under one heading shows a separate model
#'   of each variable.
#' @param labels Your text for variables or terms, as a named character vector.
#' @param terms The terms or variables to show, in order. By default, all.
#' @param trend The factors to test for a trend.
#' @param p.values Whether each fit has a column of p-values.
#' @param level The confidence level.
#' @param digits Decimal places.
#' @return A data frame of text, ready for `knitr::kable()` or `write.csv()`.
#' @examples
#' crude <- kl_clogit(case ~ factor(spontaneous) + strata(stratum), infert)
#' kl_table(Crude = crude, Adjusted = update(crude, . ~ . + induced))
#' @export
kl_table <- function(..., labels = NULL, terms = NULL, trend = NULL, p.values = FALSE, level = 0.95, digits = 2) {
  handle <- function(fit) require_fit(fit)$handle
  fits <- lapply(list(...), function(x) if (is_plain_list(x)) unname(lapply(x, handle)) else handle(x))
  if (length(fits) == 1 && is.null(names(fits))) {
    fits <- fits[[1]]
  } else if (!is_named_list(fits)) {
    refuse("Give each fit its own heading, as in kl_table(Crude = first, Adjusted = second).")
  }
  listed <- function(x) if (!is.null(x)) as.list(x)
  options <- list(
    labels = listed(labels), terms = listed(unname(terms)), trend = listed(unname(trend)),
    p_values = p.values, level = level, digits = as.integer(digits)
  )
  ask("table", fits = fits, options = keywords(options))
}

#' Pool the fits to multiply imputed data
#'
#' Applies Rubin's rules. Unlike `mice::pool()`, it takes fits that borrow, and gives every
#' imputation the first one's knots and cut-points.
#'
#' @param fits A list of klncc fits, or what `with()` returns for a `mids` object of mice.
#' @return A fit that reports, tests, predicts relative risk, saves and lends. Its `tidy()` adds `df`
#'   and `fmi`, the fraction of missing information.
#' @examplesIf requireNamespace("mice", quietly = TRUE)
#' imputed <- mice::mice(lung[c("time", "status", "age", "wt.loss")], m = 3, seed = 1, printFlag = FALSE)
#' fits <- with(imputed, kl_coxph(Surv(time, status) ~ age + wt.loss, external = c(age = 0.02)))
#' tidy(kl_pool(fits), conf.int = TRUE)
#' @export
kl_pool <- function(fits) {
  if (inherits(fits, "mira")) fits <- fits$analyses
  if (!is_plain_list(fits) || length(fits) < 2) refuse("Give a list of at least two fits, one for each imputation.")
  fits <- unname(lapply(fits, require_fit))
  for (fit in fits[-1]) require_same_meaning(fits[[1]]$inputs, fit$inputs, "the imputations")
  handle <- remote("pool", fits = lapply(fits, `[[`, "handle"))
  model <- fits[[1]]$inputs
  model$handle <- NULL
  new_fit(list(handle = handle, inputs = model, sources = fits[[1]]$sources))
}
