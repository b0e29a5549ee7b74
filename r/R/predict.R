#' Relative and absolute risk
#'
#' `predict()` gives relative risk, `kl_risk()` the chance of the event by given times, and
#' `kl_basehaz()` the cumulative hazard at a linear predictor of zero.
#'
#' Unlike `predict.coxph()`, and like glmnet, `predict()` does not centre the covariates. It equals
#' `predict.coxph(reference = "zero")`. Absolute risk from matched sets needs a sample from
#' [kl_sample_ncc()], a design, or the setting `sampling` of [kl_clogit()].
#'
#' @param object,fit A klncc fit.
#' @param newdata A data frame. By default, the fit's own rows. A row with a missing value gets `NA`.
#' @param type `"lp"` is the linear predictor with any offset, and `"risk"` its exponential.
#'   `"probability"` is each row's chance of being the one case of its set.
#' @param reference Only `"zero"`.
#' @param times The times by which to give the risk.
#' @param start A time at which the people are known to be event-free, such as their present age:
#'   one for all, one for each, or a column's name.
#' @param competing What can come first and rule the event out: a klncc fit of that event, or a data
#'   frame of its rates, with the columns `start`, `stop` and `rate`.
#' @param conf.int,conf.level Whether to add pointwise limits, and their level.
#' @param ... Unused.
#' @return `predict()` returns a named vector. `kl_risk()` returns a data frame with a row for each
#'   `row` of `newdata` and each `time`, and `kl_basehaz()` one for each event time.
#' @examples
#' fit <- kl_coxph(Surv(edrel, rel) ~ factor(histol) + age, nwtco)
#' children <- data.frame(histol = 1:2, age = 36)
#' predict(fit, children, type = "risk")
#' kl_risk(fit, children, times = c(365, 1826), conf.int = TRUE)
#' @export
predict.klncc <- function(object, newdata = NULL, type = c("lp", "risk", "probability"),
                          reference = "zero", ...) {
  refuse_unused(...)
  type <- one_of(type)
  if (!identical(reference, "zero")) refuse("klncc does not centre its predictions, so reference must be \"zero\".")
  data <- if (!is.null(newdata)) new_rows(list(object), newdata)
  values <- ask("predict", fit = object$handle, data = data, kind = if (type == "probability") type else "linear")
  if (type == "risk") values <- exp(values)
  if (!is.null(data)) {
    return(stats::setNames(values, row.names(data)))
  }
  stats::napredict(object$na.action, stats::setNames(values, row_names(object$inputs)))
}

#' @rdname predict.klncc
#' @export
kl_risk <- function(fit, newdata, times, start = NULL, competing = NULL, conf.int = FALSE, conf.level = 0.95) {
  fit <- require_fit(fit)
  competing <- as_competing(competing)
  data <- new_rows(c(list(fit), if (inherits(competing, "klncc")) list(competing)), newdata)
  if (length(start) > 1) start <- as.array(as.double(start))
  ask("risk",
    fit = fit$handle, data = data, times = as.array(as.double(times)),
    level = if (conf.int) conf.level, options = keywords(list(start = start, competing = handle_of(competing)))
  )
}

#' @rdname predict.klncc
#' @export
kl_basehaz <- function(fit) ask("baseline", fit = require_fit(fit)$handle)
