#' Several studies that select their terms together
#'
#' Each study, or task, has its own coefficients, under a penalty that keeps or drops a column in all
#' of them at once. Knots and reference levels are the first task's.
#'
#' @inheritParams kl_cv
#' @inheritParams kl_clogit
#' @param data A named list with a data frame for each task, such as `split(data, data$study)`.
#' @param lambda The penalty's strength. Cross-validation chooses among several values, or among
#'   its own for `"auto"`.
#' @param ... `ties`, `alpha`, `penalty.factor`, `penalty.groups`, `standardize` and `tol`, as for
#'   [kl_clogit()]. For cross-validation, also `criterion`, the number of `folds`, `repeats`, `seed`
#'   and `n.jobs`, as for [kl_cv()].
#' @return A list of fits by task. `coef()` gives a matrix with a column for each, and `tidy()` a
#'   data frame. After cross-validation, the attribute `scores` is as in [kl_cv()].
#' @examples
#' fits <- kl_multitask(Surv(edrel, rel) ~ factor(stage) + age + histol, split(nwtco, nwtco$study), lambda = 0.01)
#' coef(fits)
#' predict(fits[["4"]], nwtco[1:3, ])
#' @export
kl_multitask <- function(formula, data, lambda = "auto", ..., weights, subset, na.action, cluster, id) {
  if (!is_named_list(data) || !all(vapply(data, is.data.frame, TRUE))) {
    refuse("Give data as a list of data frames with a different name for each, such as split(d, d$study).")
  }
  tunes <- length(lambda) > 1 || is.character(lambda)
  settings <- keywords(list(lambda = lambda, ...))
  known <- c(setdiff(FIT_SETTINGS, c("external", "eta", "sources", "tau")), if (tunes) RESAMPLING)
  if (length(settings$folds) > 1) refuse("For several tasks, give folds as a number.")
  call <- match.call()
  frame <- environment()
  models <- lapply(data, function(table) read_model(call, list2env(list(data = table), parent = frame), settings, known))
  for (model in models[-1]) require_same_meaning(models[[1]], model, "the tasks")
  found <- remote("verb",
    model = remote("multitask", models = lapply(models, `[[`, "handle")), name = if (tunes) "fit_cv" else "fit",
    options = python_settings(settings[setdiff(names(settings), MODEL_SETTINGS)])
  )
  best <- if (tunes) remote("part", result = found, which = "best") else found
  fits <- Map(function(name, model) {
    new_fit(list(handle = remote("task", result = best, name = name), inputs = model))
  }, names(models), models)
  structure(fits, call = call, scores = if (tunes) ask("describe_cv", cv = found)$scores, class = "klncc_multitask")
}

#' @export
coef.klncc_multitask <- function(object, ...) {
  names <- unique(unlist(lapply(object, function(fit) names(coef(fit)))))
  `rownames<-`(do.call(cbind, lapply(object, function(fit) coef(fit)[names])), names)
}

#' @export
tidy.klncc_multitask <- function(x, ...) {
  do.call(rbind, unname(Map(function(task, fit) cbind(task, tidy(fit, ...)), names(x), x)))
}

#' @export
print.klncc_multitask <- function(x, digits = 4, ...) {
  say_call(attr(x, "call"))
  cat(length(x), " tasks, lambda = ", format(x[[1]]$lambda, digits = digits), "\n\n", sep = "")
  values <- coef(x)
  print(values[rowSums(values != 0, na.rm = TRUE) > 0, , drop = FALSE], digits = digits)
  invisible(x)
}
