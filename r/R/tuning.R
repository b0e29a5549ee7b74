#' Paths and cross-validation
#'
#' `kl_path()` fits every combination of the values of `eta`, `tau`, `alpha` and `lambda`, as
#' `glmnet()` does for `lambda`. `kl_cv()` chooses among them by cross-validation, with matched sets
#' and clusters kept whole. A `Surv()` response gives a Cox model, and any other a conditional logit.
#'
#' A lender's weight is searched by default, and the penalty if you pass `lambda = "auto"`. For many
#' columns, add `eta = "adaptive"`.
#'
#' @inheritParams kl_clogit
#' @param ... The settings of [kl_clogit()] or [kl_coxph()], of which `eta`, `tau`, `lambda` and
#'   `alpha` may be vectors. For `predict()`, the arguments of [predict.klncc()]. For `plot()`,
#'   graphical parameters.
#' @param criterion `"deviance"`, `"concordance"`, or for matched sets `"brier"`.
#' @param folds How many; or a label for each row, as glmnet's `foldid`; or a matrix of labels with
#'   a column for each repeat.
#' @param repeats How many random splits to average.
#' @param seed Of the splits. `set.seed()` has no effect on them.
#' @param n.jobs How many threads fit the folds.
#' @param object,x A result of `kl_path()` or `kl_cv()`.
#' @param s Which fit: `"best"`, or `"best.1se"`, the simplest within one standard error of it.
#'   glmnet's `"lambda.min"` and `"lambda.1se"` mean the same.
#' @param i A row of the path's `grid`.
#' @return `kl_path()` returns the `grid` of settings, and the `coefficients` with a column for each
#'   of its rows. `kl_point()` gives one of those as a fit. `kl_cv()` returns the `scores`, the
#'   `folds`, and the fits `best` and `best.1se`. Both have `tidy()` and `plot()` methods.
#' @examples
#' formula <- case ~ spontaneous + induced + strata(stratum)
#' cv <- kl_cv(formula, infert, external = c(spontaneous = 1.8, induced = 1.2), repeats = 2)
#' cv
#' confint(cv$best)
#'
#' path <- kl_path(Surv(time, status) ~ age + sex + ph.karno, lung, lambda = "auto")
#' plot(path)
#' coef(kl_point(path, 10))
#' @export
kl_cv <- function(formula, data, ..., criterion = "deviance", folds = 5, repeats = "auto", seed = 0,
                  n.jobs = NULL, weights, subset, na.action, cluster, id) {
  settings <- list(..., criterion = criterion, folds = folds, repeats = repeats, seed = seed, n.jobs = n.jobs)
  made <- run_verb("fit_cv", match.call(), environment(), settings, c(FIT_SETTINGS, "cov.type", RESAMPLING))
  cv <- ask("describe_cv", cv = made$handle)
  cv$best <- one_fit(made, "best")
  cv$best.1se <- one_fit(made, "best_1se")
  structure(c(cv, made), class = "klncc_cv")
}

#' @rdname kl_cv
#' @export
kl_path <- function(formula, data, ..., weights, subset, na.action, cluster, id) {
  made <- run_verb("fit_path", match.call(), environment(), list(...), c(FIT_SETTINGS, "cov.type"))
  path <- ask("describe_path", path = made$handle)
  path$coefficients <- structure(t(path$coefficients), dimnames = list(path$names, NULL))
  path$names <- NULL
  structure(c(path, made), class = "klncc_path")
}

one_fit <- function(result, which) {
  made <- unclass(result)[c("handle", "call", "inputs", "sources")]
  made$handle <- remote("part", result = made$handle, which = which)
  new_fit(made)
}

#' @rdname kl_cv
#' @export
kl_point <- function(x, i) {
  if (!inherits(x, "klncc_path")) refuse("x must be a result of kl_path().")
  if (length(i) != 1 || !i %in% seq_len(nrow(x$grid))) refuse("i must be a row of the grid, from 1 to ", nrow(x$grid), ".")
  one_fit(x, as.integer(i) - 1L)
}

chosen_fit <- function(cv, s) {
  fits <- c(best = "best", best.1se = "best.1se", lambda.min = "best", lambda.1se = "best.1se")
  if (!is.character(s) || !isTRUE(s %in% names(fits))) refuse("s must be \"best\" or \"best.1se\".")
  cv[[fits[[s]]]]
}

#' @rdname kl_cv
#' @export
coef.klncc_cv <- function(object, s = "best", ...) coef(chosen_fit(object, s), ...)

#' @rdname kl_cv
#' @export
predict.klncc_cv <- function(object, ..., s = "best") predict(chosen_fit(object, s), ...)

#' @export
confint.klncc_cv <- function(object, parm, level = 0.95, ...) confint(object$best, parm, level, ...)

#' @export
summary.klncc_cv <- function(object, ...) summary(object$best, ...)

#' @export
formula.klncc_cv <- function(x, ...) formula.klncc(x)

#' @export
formula.klncc_path <- function(x, ...) formula.klncc(x)

#' @export
coef.klncc_path <- function(object, ...) {
  refuse_unused(...)
  object$coefficients
}

#' @export
predict.klncc_path <- function(object, ...) {
  do.call(cbind, lapply(seq_len(nrow(object$grid)), function(i) predict(kl_point(object, i), ...)))
}

#' @export
tidy.klncc_cv <- function(x, ...) x$scores

#' @export
glance.klncc_cv <- function(x, ...) glance(x$best)

#' @export
tidy.klncc_path <- function(x, ...) {
  step <- c(col(x$coefficients))
  term <- rownames(x$coefficients)[row(x$coefficients)]
  data.frame(term, step, estimate = c(x$coefficients), settings_of(x$grid)[step, ], row.names = NULL)
}

settings_of <- function(grid) grid[seq_len(match("alpha", names(grid)))]

#' @export
print.klncc_cv <- function(x, digits = 4, ...) {
  say_call(x$call)
  say(x$heading)
  cat("\n")
  print(`row.names<-`(x$scores[x$index, ], c("best", "best.1se")), digits = digits)
  invisible(x)
}

#' @export
print.klncc_path <- function(x, digits = 4, ...) {
  say_call(x$call)
  cat("Path of", nrow(x$grid), "fits\n\n")
  print(x$grid[unique(round(seq(1, nrow(x$grid), length.out = 20))), ], digits = digits)
  say(x$stopped)
  invisible(x)
}

# The setting with the most values, as positions on an axis, and a line for each mix of the others.
axis_of <- function(grid) {
  grid <- settings_of(grid)
  name <- names(grid)[which.max(vapply(grid, function(x) length(unique(x)), 1))]
  values <- sort(unique(grid[[name]]))
  shown <- unique(round(seq(1, length(values), length.out = 7)))
  list(
    name = name, x = match(grid[[name]], values), line = do.call(paste, grid[names(grid) != name]),
    draw = function() graphics::axis(1, shown, vapply(values[shown], format, "", digits = 2))
  )
}

#' @rdname kl_cv
#' @export
plot.klncc_cv <- function(x, ...) {
  axis <- axis_of(x$scores)
  score <- x$scores$score
  limits <- score + outer(x$scores$std.error, c(-1, 1))
  colour <- match(axis$line, unique(axis$line))
  draw(axis$x, score, list(...),
    xaxt = "n", pch = 16, col = colour, xlab = axis$name, ylab = paste("held-out", x$criterion),
    ylim = range(score, limits, finite = TRUE)
  )
  axis$draw()
  graphics::segments(axis$x, limits[, 1], axis$x, limits[, 2], col = grDevices::adjustcolor(colour, 0.3))
  graphics::abline(v = axis$x[x$index], lty = 2:3)
  invisible(x)
}

#' @rdname kl_cv
#' @export
plot.klncc_path <- function(x, ...) {
  axis <- axis_of(x$grid)
  values <- t(x$coefficients)
  draw(range(axis$x), range(values, finite = TRUE), list(...), type = "n", xaxt = "n", xlab = axis$name, ylab = "coefficient")
  axis$draw()
  graphics::abline(h = 0, lty = 3)
  colours <- grDevices::hcl.colors(ncol(values), "Dark 3")
  for (rows in split(seq_along(axis$x), axis$line)) {
    rows <- rows[order(axis$x[rows])]
    graphics::matlines(axis$x[rows], values[rows, , drop = FALSE], lty = 1, col = colours)
  }
  if (ncol(values) <= 10) graphics::legend("topright", colnames(values), col = colours, lty = 1, bty = "n")
  invisible(x)
}
