#' Is the lender any good, and did it help?
#'
#' `kl_check_external()` tests a lender against your data, before you borrow. `kl_compare()`
#' estimates by nested cross-validation whether borrowing, or a penalty, predicts better.
#'
#' @inheritParams kl_cv
#' @inheritParams kl_clogit
#' @param ... For `kl_compare()`, the settings of [kl_path()]. Both take `ties`.
#' @return `kl_check_external()` returns the lender's calibration `slope` with `slope.se`, a test of
#'   conflict (`statistic`, `df`, `p.value`), and the `coefficients` side by side. `kl_compare()`
#'   returns a `table` with a row for each rival, and prints its verdict. `tidy()` gives either table.
#' @examples
#' formula <- case ~ spontaneous + induced + strata(stratum)
#' published <- c(spontaneous = 1.8, induced = 1.2)
#' kl_check_external(formula, infert, external = published)
#' kl_compare(formula, infert, external = published, eta = c(0, 1), folds = 3)
#' @export
kl_compare <- function(formula, data, ..., criterion = "deviance", folds = 10, repeats = 1, seed = 0,
                       n.jobs = NULL, weights, subset, na.action, cluster, id) {
  settings <- list(..., criterion = criterion, folds = folds, repeats = repeats, seed = seed, n.jobs = n.jobs)
  made <- run_verb("compare", match.call(), environment(), settings, c(FIT_SETTINGS, RESAMPLING))
  structure(ask("describe_comparison", comparison = made$handle), class = "klncc_comparison")
}

#' @rdname kl_compare
#' @export
kl_check_external <- function(formula, data, external, ..., weights, subset, na.action, cluster, id) {
  if (missing(external) || is.null(external)) refuse("Give the model to check as external.")
  made <- run_verb("check_external", match.call(), environment(), list(external = external, ...), "external")
  structure(ask("describe_check", check = made$handle), class = "klncc_check")
}

#' @export
print.klncc_comparison <- function(x, ...) {
  writeLines(x$text)
  invisible(x)
}

#' @export
tidy.klncc_comparison <- function(x, ...) x$table

#' @export
print.klncc_check <- function(x, digits = 4, ...) {
  say(x$heading)
  cat("\n")
  print(x$coefficients, digits = digits, row.names = FALSE)
  cat("\n")
  say(x$notes)
  invisible(x)
}

#' @export
tidy.klncc_check <- function(x, ...) x$coefficients

#' Many markers
#'
#' `kl_scan()` adds each marker in turn to the formula's terms, and tests it. `kl_stability()` finds
#' the coefficients that the lasso selects in most half-samples of whole sets.
#'
#' @inheritParams kl_cv
#' @param markers Names of columns of `data`, or a matrix or data frame with a row for each of its
#'   rows. A missing value drops its row for that marker alone.
#' @param test `"lr"` fits each marker and uses the likelihood ratio, or Wald's test if errors are
#'   robust. `"score"` is far quicker, and its estimate is only a first step towards the fit's.
#' @param per.sd Whether estimates are for one standard deviation of the marker.
#' @param threshold The share of half-samples that must select a coefficient.
#' @param false.selections The expected number to allow.
#' @param pairs How many times to split the data into halves.
#' @param n.jobs How many threads to use.
#' @param ... For `kl_stability()`, the settings of [kl_clogit()] but `lambda`. Both take `ties`.
#' @return A data frame with a row for each marker or coefficient. The scan has Benjamini and
#'   Hochberg's `q.value`, and a `status` that says why an estimate is missing. That of
#'   `kl_stability()` has the attribute `bound`, on the expected number of false selections.
#' @examples
#' kl_scan(Surv(time, status) ~ age + sex, lung, markers = c("ph.karno", "wt.loss", "meal.cal"))
#' kl_stability(Surv(time, status) ~ age + sex + ph.ecog + ph.karno + wt.loss, lung, pairs = 10)
#' @export
kl_scan <- function(formula, data, markers, ..., test = c("lr", "wald", "score"), per.sd = FALSE,
                    n.jobs = NULL, weights, subset, na.action, cluster, id) {
  model <- read_model(match.call(), environment(), list(...), NULL, also = if (is.character(markers)) markers)
  options <- python_settings(keywords(list(test = one_of(test), per.sd = per.sd, n.jobs = n.jobs)))
  if (is.character(markers)) {
    if (!is.null(model$raw) && length(absent <- setdiff(markers, names(model$raw)))) {
      refuse("markers names '", absent[1], "', which is no column of the data.")
    }
    return(ask("scan", model = model$handle, markers = as.list(markers), names = as.list(markers), options = options))
  }
  markers <- as.matrix(on_sent_rows(markers, model))
  if (!is.numeric(markers) && !is.logical(markers)) refuse("markers must be numbers, or names of columns.")
  if (!is.double(markers) && anyNA(markers)) storage.mode(markers) <- "double"
  names <- if (is.null(colnames(markers))) paste0("V", seq_len(ncol(markers))) else colnames(markers)
  ask("scan", model = model$handle, markers = markers, names = as.list(names), options = options)
}

#' @rdname kl_scan
#' @export
kl_stability <- function(formula, data, ..., threshold = 0.75, false.selections = 1, pairs = 50,
                         seed = 0, n.jobs = NULL, weights, subset, na.action, cluster, id) {
  own <- list(threshold = threshold, false.selections = false.selections, pairs = pairs, seed = seed, n.jobs = n.jobs)
  made <- run_verb("select_stable", match.call(), environment(), c(list(...), own), c(FIT_SETTINGS, names(own)))
  found <- ask("describe_stability", stability = made$handle)
  structure(found$table, bound = found$bound)
}
