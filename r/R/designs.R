#' A sample together with its cohort
#'
#' A design lets a nested case-control or case-cohort sample borrow from the cohort that it came
#' from, which has the cheap variables for everybody. Pass it as `data` to [kl_clogit()],
#' [kl_coxph()], [kl_cv()] or any of their kin.
#'
#' Write the formula with no left side. A variable is read from the sample, or else from the cohort.
#' The setting `surrogates` names further cheap terms that predict a marker.
#'
#' `kl_clogit()` keeps the matched sets, and estimates what `clogit()` does. `kl_coxph()` weighs the
#' sample to stand for the cohort, and is the only choice for a case-cohort sample. It is biased by
#' fine matching, and by assays that were batched by set. Give it a left side, `Surv(time, event)`,
#' for a second endpoint. The other functions keep the sets unless there is such a left side.
#'
#' Here klncc evaluates the terms, and not R. They may use R's arithmetic, `factor()`, `cut()`,
#' `scale()`, `poly()`, `ns()` and `bs()`, but no function of your own. Factors, ordered or not, get
#' treatment contrasts.
#'
#' @inheritParams kl_sample_ncc
#' @param cohort A data frame with everybody's follow-up and cheap columns.
#' @param sample A data frame of the sampled people, with the markers. Keep the rows whose marker is
#'   missing.
#' @param match,caliper All the matching by which controls were drawn, as for [kl_sample_ncc()].
#' @param id The name of the column for the person in both tables. A sample from [kl_sample_ncc()]
#'   needs none, if the cohort's rows are still in the same order.
#' @param set,case The names of the sample's columns for the set, and for whether a row is its case.
#' @param subcohort The name of the column, of either table, that marks the subcohort.
#' @param strata The names of the cohort's columns within whose levels the subcohort was drawn.
#' @return A design. Its `inclusion` has each sampled person's chance of being sampled.
#' @examples
#' sample <- kl_sample_ncc(nwtco, time = "edrel", event = "rel", controls = 1, seed = 1)
#' cohort <- subset(nwtco, select = -histol)
#' design <- kl_ncc(cohort, sample, time = "edrel", event = "rel")
#' kl_clogit(~ factor(stage) + age + factor(histol), design, surrogates = ~ factor(instit))
#'
#' measured <- subset(nwtco, in.subcohort | rel == 1)
#' design <- kl_case_cohort(cohort, measured, "edrel", "rel", subcohort = "in.subcohort", id = "seqno")
#' kl_coxph(~ factor(stage) + age + factor(histol), design)
#' @export
kl_ncc <- function(cohort, sample, time, event, entry = NULL, match = NULL, caliper = NULL, id = NULL,
                   set = "set", case = "case") {
  new_design(TRUE, cohort, sample, c(sampling_rule(time, event, entry, id, match, caliper), set = set, case = case))
}

#' @rdname kl_ncc
#' @export
kl_case_cohort <- function(cohort, sample, time, event, subcohort, entry = NULL, strata = NULL, id = NULL) {
  drawn <- list(subcohort = subcohort, strata = if (length(strata)) as.list(unname(strata)))
  new_design(FALSE, cohort, sample, c(sampling_rule(time, event, entry, id), keywords(drawn)))
}

new_design <- function(nested, cohort, sample, rule) {
  tables <- list(cohort = `row.names<-`(as_table(cohort, "cohort"), NULL), sample = as_table(sample, "sample"))
  handle <- remote("design", nested = nested, options = c(tables, rule))
  columns <- unique(unlist(lapply(tables, names)))
  design <- c(ask("describe_design", design = handle), list(nested = nested, columns = columns, handle = handle))
  structure(design, class = "klncc_design")
}

#' @export
print.klncc_design <- function(x, ...) {
  cat(if (x$nested) "Nested case-control" else "Case-cohort", "design:", x$text, "\n")
  invisible(x)
}

design_model <- function(design, formula, surrogates, matched, options) {
  columns <- list2DF(sapply(design$columns, function(name) logical(), simplify = FALSE))
  text <- function(expression, env = environment(formula)) portable_text(expression, list(raw = columns, env = env))
  if (length(formula) == 3) {
    response <- as.list(formula[[2]])[-1]
    is_plain <- function_of(formula[[2]]) == "Surv" && is.null(names(response)) && all(vapply(response, is.name, TRUE))
    if (isTRUE(matched) || !is_plain || length(response) != 2) {
      refuse("A design gives the outcome, so leave out the left side. For a second endpoint, give kl_coxph() Surv(time, event).")
    }
    options[c("time", "event")] <- lapply(response, as.character)
    matched <- FALSE
  }
  if (!is.null(surrogates) && (!inherits(surrogates, "formula") || length(surrogates) != 2)) {
    refuse("surrogates must be a formula with no left side, such as ~ factor(instit).")
  }
  if (isTRUE(matched) && !design$nested) refuse("A case-cohort sample has no matched sets. Use kl_coxph().")
  right <- formula[[length(formula)]]
  variables <- as.list(attr(stats::terms(formula, allowDotAsName = TRUE), "variables"))[-1]
  variables <- Filter(is.call, variables[seq_along(variables) > length(formula) - 2])
  options <- c(options, list(
    terms = text(right), surrogates = if (!is.null(surrogates)) text(surrogates[[2]], environment(surrogates)),
    method = if (!is.na(matched)) if (matched) "matched" else "weighted"
  ))
  labels <- stats::setNames(lapply(variables, label_of), vapply(variables, text, ""))
  handle <- remote("design_model", design = design$handle, labels = keywords(labels), options = keywords(options))
  list(handle = handle, formula = formula, reads = intersect(all.vars(right), design$columns))
}

# Columns of the table that Python has joined from a design's two.
design_rows <- function(model, names) {
  found <- ask("model_columns", model = model$handle, names = as.list(names))
  columns <- lapply(found$columns, function(column) {
    values <- replace(column$values, column$missing, NA)
    if (is.null(column$levels)) values else factor(column$levels[values + 1], column$levels)
  })
  new_table(columns, .set_row_names(found$rows))
}
