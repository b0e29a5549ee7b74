#' Validate risk models
#'
#' Measures the time-dependent AUC, the Brier score, calibration and net benefit at a horizon. A fit
#' that has seen these people is refitted in folds, so that nobody's risk comes from their own outcome.
#'
#' @param models A named list. Each is a klncc fit that gives absolute risk, or the name of a column
#'   that holds a risk by the horizon. The others are compared with the first.
#' @param data A cohort's data frame, or a design from [kl_ncc()] or [kl_case_cohort()].
#' @param horizon The time by which the risks are predicted.
#' @param time,event,entry For a data frame, the names of the columns for the end of follow-up, its
#'   outcome (0/1) and any late start.
#' @param competing.event The name of the column that is 1 where follow-up ended with a competing
#'   event. Without it, such people count as censored.
#' @param competing What the fits' risks allow for, as in [kl_risk()].
#' @param folds,seed The random folds for refitting.
#' @param x A validation.
#' @param which The curve to draw.
#' @param ... Graphical parameters.
#' @return A list of data frames, with 95% limits: `table`, which `tidy()` also gives, `differences`
#'   from the first model, `calibration`, `roc` and `net.benefit`.
#' @examples
#' base <- kl_coxph(Surv(edrel, rel) ~ factor(stage) + age, nwtco, subset = study == 3)
#' models <- list(base = base, marker = update(base, . ~ . + factor(histol)))
#' found <- kl_validate(models, subset(nwtco, study == 4), 1095, time = "edrel", event = "rel")
#' found
#' plot(found)
#' @export
kl_validate <- function(models, data, horizon, time = NULL, event = NULL, entry = NULL,
                        competing.event = NULL, competing = NULL, folds = 10, seed = 0) {
  if (!is_named_list(models)) {
    refuse("Give models as a list with a different name for each, such as list(new = fit).")
  }
  models <- lapply(models, function(x) if (is.character(x)) x else require_fit(x))
  competing <- as_competing(competing)
  fits <- Filter(function(x) inherits(x, "klncc"), c(models, list(competing)))
  data <- if (inherits(data, "klncc_design")) data$handle else new_rows(fits, data, "data")
  options <- list(time = time, event = event, entry = entry, competing.event = competing.event, folds = folds, seed = seed)
  options <- c(python_settings(keywords(options)), list(models = lapply(models, handle_of), data = data, horizon = horizon))
  options$competing <- handle_of(competing)
  structure(ask("validate", options = options), class = "klncc_validation")
}

as_competing <- function(x) if (is.null(x) || is.data.frame(x)) x else require_fit(x)

handle_of <- function(x) if (inherits(x, "klncc")) x$handle else x

#' @export
print.klncc_validation <- function(x, ...) {
  writeLines(x$text)
  invisible(x)
}

#' @export
tidy.klncc_validation <- function(x, ...) x$table

#' @rdname kl_validate
#' @export
plot.klncc_validation <- function(x, which = c("calibration", "roc", "net.benefit"), ...) {
  which <- one_of(which)
  table <- x[[which]]
  points <- switch(which,
    calibration = list(`predicted risk` = table$predicted, `observed risk` = table$observed),
    roc = list(`1 - specificity` = 1 - table$specificity, sensitivity = table$sensitivity),
    net.benefit = list(threshold = table$threshold, `net benefit` = table$net.benefit)
  )
  draw(points[[1]], points[[2]], list(...), type = "n", xlab = names(points)[1], ylab = names(points)[2])
  if (which == "net.benefit") {
    first <- table$model == table$model[1]
    graphics::lines(table$threshold[first], table$treat.all[first], lty = 2)
  }
  graphics::abline(0, which != "net.benefit", lty = 3)
  models <- unique(table$model)
  for (k in seq_along(models)) {
    rows <- table$model == models[k]
    graphics::lines(points[[1]][rows], points[[2]][rows], type = if (which == "calibration") "b" else "l", col = k)
  }
  graphics::legend(if (which == "net.benefit") "topright" else "bottomright", models, col = seq_along(models), lty = 1, bty = "n")
  invisible(x)
}
