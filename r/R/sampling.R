#' Draw a nested case-control sample
#'
#' Gives each case a set of controls, drawn at random from those at risk at its time. A later case
#' can be a control, and a person can serve in several sets.
#'
#' @param cohort A data frame.
#' @param time,event,entry The names of the columns for the end of follow-up, its outcome (0/1 or
#'   logical), and its start.
#' @param controls How many controls each case gets, or `"all"`.
#' @param match The names of the columns in which a control must equal its case.
#' @param caliper For each column, how far a control may be from its case, as in `c(age = 2)`.
#'   For dates it is in days.
#' @param id The name of the column for the person, if people have several rows.
#' @param case.fraction The fraction of the cases that get a set.
#' @param seed The same seed gives the same sample as in Python. By default it is drawn from R's
#'   generator, so `set.seed()` works.
#' @param prefix Goes before the name of each added column.
#' @return The sampled rows of `cohort`, with the columns `set` and `case`, the row's
#'   `cohort_position`, and what absolute risk needs: `set_time`, `at_risk`, `case_fraction`,
#'   `caliper` and, after matching, `risk_stratum`.
#' @examples
#' sample <- kl_sample_ncc(nwtco, time = "edrel", event = "rel", controls = 2, seed = 1)
#' kl_clogit(case ~ factor(histol) + age + strata(set), sample)
#' @export
kl_sample_ncc <- function(cohort, time, event, controls, entry = NULL, match = NULL, caliper = NULL,
                          id = NULL, case.fraction = 1, seed = NULL, prefix = "") {
  if (!is.data.frame(cohort)) refuse("cohort must be a data frame.")
  if (is.null(seed)) seed <- sample.int(.Machine$integer.max, 1)
  options <- c(
    sampling_rule(time, event, entry, id, match, caliper),
    list(controls = controls, case_fraction = case.fraction, seed = seed, prefix = prefix)
  )
  added <- ask("sample", cohort = as_table(cohort, "cohort"), options = options)
  column <- function(name) paste0(prefix, name)
  for (name in column(c("set", "cohort_row"))) added[[name]] <- as.integer(added[[name]]) + 1L
  for (name in column(c("case", "at_risk"))) added[[name]] <- as.integer(added[[name]])
  names(added)[names(added) == column("cohort_row")] <- column("cohort_position")
  sample <- cohort[added[[column("cohort_position")]], , drop = FALSE]
  row.names(sample) <- NULL
  if (length(match) == 1 && match %in% names(sample)) added[[column("risk_stratum")]] <- sample[[match]]
  sample[names(added)] <- added
  sample
}

sampling_rule <- function(time, event, entry, id, match = NULL, caliper = NULL) {
  names <- keywords(list(time = time, event = event, entry = entry, id = id))
  if (!all(vapply(names, function(x) is.character(x) && length(x) == 1, TRUE))) {
    refuse("Give time, event, entry and id as the names of columns, in quotes.")
  }
  if (length(caliper) && (is.null(names(caliper)) || !all(vapply(as.list(caliper), is.numeric, TRUE)))) {
    refuse("Give caliper as named numbers, such as c(age = 2).")
  }
  keywords(c(names, list(match = if (length(match)) as.list(unname(match)), caliper = if (length(caliper)) as.list(caliper))))
}
