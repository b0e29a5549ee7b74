#' Methods for klncc fits
#'
#' They follow those of [survival::coxph()], with the differences below.
#'
#' @section After borrowing:
#' By default a borrowed estimate has no covariance of its own, since its error depends on how wrong
#' the lender is. `confint()`, `tidy()`, `summary()` and [kl_contrast()] give valid intervals, which
#' are built on the study's own estimate. `coef(fit, own = TRUE)` and `vcov(fit, own = TRUE)` give
#' that estimate and its covariance.
#'
#' Plain `vcov(fit)` is then an error, because other packages would pair it with `coef(fit)`. For
#' the same reason `tidy()` has `own.estimate` and `own.std.error` in place of `std.error`, and
#' `mice::pool()` stops: use [kl_pool()]. `car::linearHypothesis()` and `car::Anova()` test the
#' study's own estimate. None of this applies with `cov.type = "exchangeable"`.
#'
#' A penalised fit has no errors, intervals or tests. `AIC()` is `NA` after borrowing or a penalty.
#'
#' @param object,x A klncc fit.
#' @param own Whether to give the study's own estimate, or its covariance, after borrowing.
#' @param complete Whether to keep the coefficients that could not be estimated, as `NA`.
#' @param parm The coefficients, by name or position. By default, all.
#' @param level,conf.level The confidence level.
#' @param method `"profile"` gives profile-likelihood limits, for a fit with no lender.
#' @param conf.int Whether to add `conf.low` and `conf.high`.
#' @param exponentiate Whether estimates and limits are ratios, in place of their logs.
#' @param type The kind of residual. Schoenfeld residuals have a row for each event.
#' @param digits How many significant digits to print.
#' @param ... For `plot()`, graphical parameters. Otherwise unused.
#' @return What the generic usually returns. `nobs()` counts the events, as for `coxph`.
#' @seealso [predict.klncc()], [anova.klncc()]
#' @examples
#' fit <- kl_clogit(case ~ spontaneous + induced + strata(stratum), infert,
#'   external = c(spontaneous = 1.8, induced = 1.2)
#' )
#' tidy(fit, conf.int = TRUE, exponentiate = TRUE)
#' glance(fit)
#' plot(fit)
#' @name klncc-methods
#' @importFrom stats coef confint df.residual extractAIC formula logLik nobs predict residuals vcov weights anova
#' @importFrom survival Surv
NULL

#' @importFrom generics tidy
#' @export
generics::tidy

#' @importFrom generics glance
#' @export
generics::glance

#' @rdname klncc-methods
#' @export
coef.klncc <- function(object, own = FALSE, complete = TRUE, ...) {
  values <- if (own && !is.null(object$own)) object$own else object$coefficients
  if (own && is.null(object$own) && !object$ordinary) refuse("This fit does not keep the study's own estimate.")
  if (complete) values else values[!is.na(values)]
}

#' @rdname klncc-methods
#' @export
vcov.klncc <- function(object, own = FALSE, complete = TRUE, ...) {
  if (is.null(object$var)) refuse("The fit has no covariance: it is penalised, very wide, or did not converge.")
  if (!is.null(object$own) && !own) {
    refuse(
      "A borrowed estimate has no covariance that is valid for any lender. Use confint() or ",
      "kl_contrast() for intervals, or vcov(fit, own = TRUE) with coef(fit, own = TRUE)."
    )
  }
  known <- !is.na(coef(object, own))
  if (complete) replace(object$var, !outer(known, known), 0) else object$var[known, known, drop = FALSE]
}

table_at <- function(fit, level) {
  if (identical(level, 0.95)) fit$table else ask("tidy", fit = fit$handle, level = level)
}

#' @rdname klncc-methods
#' @export
confint.klncc <- function(object, parm, level = 0.95, method = c("wald", "profile"), ...) {
  if (object$lambda > 0) refuse("A penalised fit has no confidence intervals.")
  limits <- if (one_of(method) == "wald") {
    as.matrix(table_at(object, level)[c("conf.low", "conf.high")])
  } else {
    ask("limits", fit = object$handle, level = level, method = "profile")
  }
  tails <- format(50 * c(1 - level, 1 + level), trim = TRUE, scientific = FALSE, digits = 3)
  dimnames(limits) <- list(names(object$coefficients), paste(tails, "%"))
  if (missing(parm)) limits else limits[parm, , drop = FALSE]
}

#' @rdname klncc-methods
#' @export
tidy.klncc <- function(x, conf.int = FALSE, conf.level = 0.95, exponentiate = FALSE, ...) {
  table <- cbind(term = as.character(names(x$coefficients)), table_at(x, conf.level))
  if (!is.null(x$own)) {
    # mice::pool() asks in this way. It would stop anyway, for want of std.error, but not say why.
    if (all(c("effects", "parametric") %in% ...names())) {
      refuse("Rubin's rules need a standard error of the estimate, which a borrowed fit lacks. Use kl_pool().")
    }
    names(table)[names(table) == "std.error"] <- "own.std.error"
    table <- cbind(table[1:2], own.estimate = unname(x$own), table[-(1:2)])
  }
  if (!conf.int) table[c("conf.low", "conf.high")] <- NULL
  ratios <- intersect(names(table), c("estimate", "own.estimate", "conf.low", "conf.high"))
  if (exponentiate) table[ratios] <- exp(table[ratios])
  table
}

#' @rdname klncc-methods
#' @export
glance.klncc <- function(x, ...) {
  loglik <- logLik(x)
  eta <- x$eta
  if (!is.numeric(eta) || length(eta) > 1) eta <- NA_real_
  data.frame(
    n = or_na(x$n), nevent = nobs(x), eta = eta, tau = x$tau, lambda = x$lambda, alpha = x$alpha,
    logLik = as.double(loglik), AIC = stats::AIC(loglik), BIC = stats::BIC(loglik),
    df.residual = df.residual(x), nobs = nobs(x), converged = x$converged
  )
}

or_na <- function(x) if (is.null(x)) NA_integer_ else x

estimated <- function(fit) sum(!is.na(fit$coefficients))

#' @rdname klncc-methods
#' @export
logLik.klncc <- function(object, ...) {
  df <- if (object$ordinary) estimated(object) else NA_integer_
  structure(object$loglik, df = df, nobs = nobs(object), class = "logLik")
}

#' @rdname klncc-methods
#' @export
nobs.klncc <- function(object, ...) or_na(object$nevent)

# For drop1() and step().
#' @export
extractAIC.klncc <- function(fit, scale, k = 2, ...) c(attr(logLik(fit), "df"), stats::AIC(logLik(fit), k = k))

#' @export
weights.klncc <- function(object, ...) object$inputs$weights[object$inputs$rows$used]

# What mice assumes of a coxph. Without it, mice would count the rows.
#' @export
df.residual.klncc <- function(object, ...) max(nobs(object) - estimated(object), 1)

#' @export
formula.klncc <- function(x, ...) {
  formula <- if (is.null(x$inputs$terms)) x$inputs$formula else stats::formula(x$inputs$terms)
  if (is.null(formula)) refuse("A loaded fit has no R formula.")
  formula
}

#' @rdname klncc-methods
#' @export
residuals.klncc <- function(object, type = c("martingale", "score", "schoenfeld", "dfbeta"), ...) {
  refuse_unused(...)
  type <- one_of(type)
  found <- ask("residuals", fit = object$handle, kind = type)
  rows <- if (type == "schoenfeld") found$times else row_names(object$inputs)
  values <- drop_column(matrix(found$values, NROW(found$values), dimnames = list(rows, unlist(found$names))))
  if (type == "schoenfeld") values else stats::naresid(object$na.action, values)
}

drop_column <- function(x) if (ncol(x) == 1) stats::setNames(c(x), rownames(x)) else x

#' @rdname klncc-methods
#' @export
summary.klncc <- function(object, conf.level = 0.95, ...) {
  table <- table_at(object, conf.level)
  columns <- list(coef = table$estimate, `exp(coef)` = exp(table$estimate))
  limits <- NULL
  if (!is.null(table$std.error)) {
    errors <- list(`se(coef)` = table$std.error, z = table$statistic, `Pr(>|z|)` = table$p.value)
    if (!is.null(object$own)) errors <- c(list(own = object$own, `se(own)` = table$std.error), errors[-1])
    if (!is.null(table[["df"]])) names(errors)[length(errors) - 1:0] <- c("t", "Pr(>|t|)")
    columns <- c(columns, errors)
    limits <- exp(as.matrix(table[c("estimate", "conf.low", "conf.high")]))
    level <- sub("^0", "", format(conf.level, nsmall = 2))
    dimnames(limits) <- list(names(object$coefficients), c("exp(coef)", paste(c("lower", "upper"), level)))
  }
  coefficients <- do.call(cbind, columns)
  rownames(coefficients) <- names(object$coefficients)
  shown <- unclass(object)[c("heading", "notes", "lambda", "beside")]
  structure(c(list(call = object[["call"]], coefficients = coefficients, conf.int = limits), shown), class = "summary.klncc")
}

say <- function(lines) if (length(lines)) writeLines(strwrap(unlist(lines), exdent = 2))

say_call <- function(call) {
  if (!is.null(call)) cat("Call:\n", paste(deparse(call, nlines = 10), collapse = "\n"), "\n\n", sep = "")
}

print_coefficients <- function(x, digits, ...) {
  say_call(x$call)
  say(x$heading)
  cat("\n")
  table <- x$coefficients
  if (is.null(x$conf.int)) {
    print(table[!table[, "coef"] %in% 0, , drop = FALSE], digits = digits)
  } else if (nrow(table)) {
    stats::printCoefmat(table, digits, cs.ind = c(1, 3:(ncol(table) - 2)), tst.ind = ncol(table) - 1, ...)
  }
  cat("\n")
}

#' @rdname klncc-methods
#' @export
print.klncc <- function(x, digits = 4, ...) {
  print_coefficients(summary(x), digits, signif.stars = FALSE)
  say(x$notes)
  invisible(x)
}

#' @export
print.summary.klncc <- function(x, digits = 4, ...) {
  print_coefficients(x, digits, ...)
  if (!is.null(x$conf.int)) {
    lent <- exp(as.matrix(x$beside[setdiff(names(x$beside), "internal")]))
    print(cbind(x$conf.int, if (length(lent)) lent), digits = digits)
    cat("\n")
  }
  say(x$notes)
  invisible(x)
}

#' @rdname klncc-methods
#' @export
plot.klncc <- function(x, conf.level = 0.95, ...) {
  table <- tidy(x, TRUE, conf.level, exponentiate = TRUE)
  lent <- lapply(x$beside, exp)
  y <- rev(seq_len(nrow(table)))
  shown <- c(1, unlist(table[intersect(names(table), c("estimate", "conf.low", "conf.high"))]), unlist(lent))
  margins <- graphics::par("mai")
  margins[2] <- min(max(graphics::strwidth(table$term, "inches")) + 0.4, graphics::par("fin")[1] / 2)
  before <- graphics::par(mai = margins)
  on.exit(graphics::par(before))
  draw(table$estimate, y, list(...),
    log = "x", pch = 16, yaxt = "n", xlab = x$effect, ylab = "", xlim = range(shown[shown > 0], finite = TRUE),
    ylim = c(0.5, nrow(table) + if (length(lent)) 1 else 0.5)
  )
  graphics::axis(2, y, table$term, las = 1, tick = FALSE)
  graphics::abline(v = 1, lty = 3)
  if (!is.null(table$conf.low)) graphics::segments(table$conf.low, y, table$conf.high, y)
  for (k in seq_along(lent)) graphics::points(lent[[k]], y - 0.15 * k, pch = k, col = k + 1)
  if (length(lent)) {
    kinds <- seq_along(lent)
    graphics::legend("top", c("fit", names(lent)), pch = c(16, kinds), col = c(1, kinds + 1), horiz = TRUE, bty = "n")
  }
  invisible(x)
}

# The caller's graphical parameters replace those in `...`.
draw <- function(x, y, given, ..., plot = graphics::plot.default) {
  do.call(plot, c(list(x, y), utils::modifyList(list(...), given)))
}
