# What the fitting functions share: reading the call, and giving its settings to one of Python's verbs.

MODEL_SETTINGS <- c("ties", "method", "sampling", "surrogates")
FIT_SETTINGS <- c(
  "external", "eta", "sources", "tau", "lambda", "alpha", "penalty.factor", "penalty.groups",
  "standardize", "tol"
)
RESAMPLING <- c("criterion", "folds", "repeats", "seed", "n.jobs")
SAMPLING <- c("set.time", "at.risk", "risk.stratum", "case.fraction", "caliper")

# `frame` is that of the fitting function, whose formula and data are evaluated once, as usual.
read_model <- function(call, frame, settings, known, matched = NA, lenders = list(), also = NULL) {
  free_dead_fits()
  if (sum(nzchar(names(settings))) < length(settings)) refuse("Name each argument after formula and data.")
  if (length(unknown <- setdiff(names(settings), c(known, MODEL_SETTINGS)))) {
    refuse("There is no argument '", unknown[1], "' here. See the function's help page.")
  }
  argument <- function(name) if (!is.null(call[[name]])) get(name, frame)
  formula <- argument("formula")
  if (!inherits(formula, "formula")) refuse("Give a formula, such as case ~ x + strata(set).")
  data <- argument("data")
  columns <- as.list(call)[intersect(c("weights", "cluster", "id"), names(call))]
  ties <- c(settings[["ties"]], settings[["method"]])
  if (length(ties) > 1) refuse("Give one rule for ties.")
  options <- keywords(list(ties = if (identical(ties, "approximate")) "breslow" else ties))
  if (inherits(data, "klncc_design")) {
    if (length(other <- c(names(columns), intersect(c("subset", "na.action", "sampling"), names(call))))) {
      refuse("A design settles its own rows and weights, so it takes no ", other[1], ".")
    }
    return(design_model(data, formula, settings$surrogates, matched, options))
  }
  if (!is.null(settings$surrogates)) refuse("surrogates needs a design from kl_ncc() or kl_case_cohort() as data.")
  if (!is.null(data) && !is.list(data)) refuse("data must be a data frame.")
  sampling <- as.list(settings$sampling)
  if (sum(names(sampling) %in% SAMPLING) < length(sampling)) {
    refuse("sampling is a list with some of the names ", toString(SAMPLING), ".")
  }
  options[python_names(names(sampling))] <- sampling
  also <- c(also, lender_variables(lenders), Filter(is.character, c(sampling, list(settings$folds))))
  model <- read_formula(
    formula, data, matched, columns, call[["subset"]], argument("na.action"), options,
    c(unlist(also), unlist(lapply(columns, all.vars))),
    whole = length(lenders) > 0
  )
  c(model, list(columns = columns, options = options))
}

python_names <- function(names) sub("^lambda$", "lam", chartr(".", "_", as.character(names)))

run_verb <- function(name, call, frame, settings, known, matched = NA) {
  settings <- keywords(settings)
  lenders <- as_lenders(settings[["external"]])
  model <- read_model(call, frame, settings, known, matched, lenders)
  settings <- settings[setdiff(names(settings), MODEL_SETTINGS)]
  sources <- if (!is.null(settings$sources)) read_sources(settings$sources, model, model$columns, model$options)
  settings$sources <- sources$argument
  lent <- lapply(lenders, lend, model)
  settings$external <- if (length(lent)) if (is.null(names(lent))) lent[[1]] else lent
  if (length(settings$folds) > 1) settings$folds <- fold_labels(on_sent_rows(settings$folds, model))
  handle <- remote("verb", model = model$handle, name = name, options = python_settings(settings, names(lent)))
  list(handle = handle, call = call, inputs = model, sources = sources$models)
}

fold_labels <- function(folds) {
  labels <- as.matrix(folds)
  if (anyNA(labels)) refuse("folds has a missing value.")
  matrix(if (is.numeric(labels)) labels else match(labels, unique(c(labels))), nrow(labels))
}

python_settings <- function(settings, lenders = NULL) {
  by_name <- c("penalty.factor", "penalty.groups", if (length(lenders)) "eta")
  for (name in names(settings)) {
    value <- settings[[name]]
    if (is.factor(value)) value <- stats::setNames(as.character(value), names(value))
    if (!is.atomic(value) || is.array(value)) next
    if (anyNA(value)) refuse(name, " has a missing value.")
    is_count <- name %in% c(RESAMPLING, "pairs") && is.numeric(value) && all(value %% 1 == 0 & abs(value) < 2^31)
    if (is_count) value <- as.integer(value)
    is_listed <- name %in% by_name && !is.null(names(value)) || name == "penalty.factor"
    settings[[name]] <- if (is_listed) as.list(value) else unname(value)
  }
  if (is.list(groups <- settings$penalty.groups) && (is.null(names(groups)) || any(lengths(groups) > 1))) {
    settings$penalty.groups <- lapply(groups, function(group) as.list(unname(group)))
  }
  keywords(stats::setNames(settings, python_names(names(settings))))
}

# `made` is what run_verb() returns. A loaded fit has only its handle.
new_fit <- function(made) {
  force(made)
  fit <- ask("describe_fit", fit = made$handle)
  names <- as.character(fit$names)
  named <- function(values) if (!is.null(values)) stats::setNames(as.double(values), names)
  made$handle$coefficients <- fit$table$estimate
  fit$coefficients <- named(fit$table$estimate)
  fit["own"] <- list(named(fit$own))
  if (!is.null(fit$var)) dimnames(fit$var) <- list(names, names)
  if (!is.null(fit$agreement)) fit$agreement$discordant <- unlist(fit$agreement$discordant)
  if (is.list(fit$eta) && is.numeric(unlist(fit$eta))) fit$eta <- unlist(fit$eta)
  fit$names <- NULL
  fit$terms <- made$inputs$terms
  fit$na.action <- made$inputs$rows$na.action
  structure(c(fit, made), class = "klncc")
}

require_fit <- function(fit) {
  if (inherits(fit, "klncc_cv")) fit <- fit$best
  if (!inherits(fit, "klncc")) refuse("Give a klncc fit, not a ", class(fit)[1], ".")
  fit
}
