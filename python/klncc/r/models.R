# Reading the coefficients of R's fits, and what their columns mean.

read_model <- function(path) {
  tryCatch(suppressWarnings(readRDS(path)), error = function(condition) {
    stop("R cannot read '", path, "' (", conditionMessage(condition), "). Write it with saveRDS().")
  })
}

describe_model <- function(fit, lam) {
  if (inherits(fit, c("glmnet", "cv.glmnet"))) {
    return(describe_glmnet(fit, lam))
  }
  if (!inherits(fit, "coxph")) {
    stop("Give a coxph, clogit, glmnet or cv.glmnet fit, not a ", class(fit)[1], ".")
  }
  if (!is.null(lam)) stop("lam chooses among a glmnet's fits. A coxph or clogit has only one.")
  describe_coxph(fit)
}

describe_coxph <- function(fit) {
  if (inherits(fit, c("coxphms", "coxph.penal", "coxph.null")) || all(is.na(fit$coefficients))) {
    stop("A multi-state, penalised or empty coxph has no plain coefficients to lend.")
  }
  # rms::cph, for one, names the coefficient of log(age) "age".
  if (length(other <- setdiff(class(fit), c("coxph", "clogit")))) {
    stop(
      "A ", other[1], " is not a plain coxph, and its names or covariance may mean something ",
      "else. Refit with survival::coxph, or pass its coefficients to klncc.External yourself."
    )
  }
  coef <- fit$coefficients
  if (twice <- anyDuplicated(names(coef))) {
    stop("The R model has two coefficients named ", names(coef)[twice], ". Rename a column, and refit.")
  }
  variables <- read_variables(fit)
  require_finite_estimate(fit)
  list(
    names = names(coef),
    coef = unname(coef),
    cov = as.double(fit$var),
    offset = !is.null(attr(fit$terms, "offset")),
    levels = lapply(fit$xlevels, as.character),
    terms = lapply(names(fit$assign), describe_term, fit, variables),
    people = people_of(fit),
    other_variables = as.character(unlist(lapply(other_variables(fit), all.vars)))
  )
}

# Variables × terms, for the terms that have coefficients.
variable_use <- function(fit) {
  uses <- attr(fit$terms, "factors")[, names(fit$assign), drop = FALSE] > 0
  rownames(uses) <- names(attr(fit$terms, "dataClasses"))[seq_len(nrow(uses))]
  uses
}

formula_environment <- function(fit) {
  env <- environment(fit$terms)
  if (is.null(env)) baseenv() else env
}

# read_variable() of each variable that has coefficients, by its label.
read_variables <- function(fit) {
  uses <- variable_use(fit)
  expressions <- structure(as.list(attr(fit$terms, "predvars"))[-1], names = rownames(uses))
  expressions <- expressions[rowSums(uses) > 0]
  env <- formula_environment(fit)
  # What now bears the data's name may be another table, so it is taken only as a hint.
  data <- if (is.name(fit$call$data)) get0(as.character(fit$call$data), env)
  if (!is.data.frame(data)) data <- NULL
  factors <- c(names(fit$xlevels), names(Filter(is.factor, data)))
  # A column named T hides the constant.
  seen <- list2env(as.list(data)[intersect(names(data), names(NAMED_CONSTANTS))], parent = env)
  variables <- Map(read_variable, expressions, names(expressions), list(seen), list(factors))
  columns <- lapply(variables, `[[`, "columns")
  for (name in setdiff(unlist(columns), c(unlist(columns[lengths(columns) == 1]), names(data)))) {
    value <- get0(name, env)
    is_setting <- is.atomic(value) && length(value) %in% seq_len(fit$n - 1)
    if (is_setting && !identical(value, NAMED_CONSTANTS[[name]])) {
      stop(
        "The R model seems to take '", name, "' from R's workspace, which the fit does not record. ",
        "Write its value into the formula and refit or, if it is a column, run rm(", name, ")."
      )
    }
  }
  variables
}

describe_term <- function(label, fit, variables) {
  uses <- variable_use(fit)
  used <- rownames(uses)[uses[, label]]
  contrasts <- fit$contrasts[intersect(used, names(fit$contrasts))]
  treatment <- all(vapply(contrasts, identical, TRUE, "contr.treatment"))
  lacking <- is.na(fit$coefficients[fit$assign[[label]]])
  # If no row has the first level, R makes the last one the reference, and shows it as NA.
  moved <- !treatment || length(contrasts) > 1 || lacking[length(lacking)]
  if (length(contrasts) && any(lacking) && !all(lacking) && moved) {
    stop(
      "R could not estimate every level of ", label, ", so its reference level is not known. ",
      "Drop the unused levels with droplevels(), or merge rare ones, and refit."
    )
  }
  exponents <- grepl("^-?[0-9.]+e[-+][0-9]+$", unlist(fit$xlevels[used]))
  list(
    label = label,
    columns = as.integer(fit$assign[[label]]),
    variables = unique(unlist(lapply(variables[used], `[[`, "columns"), use.names = FALSE)),
    portable = treatment && !any(exponents) && all(vapply(variables[used], `[[`, TRUE, "portable"))
  )
}

# The fit's columns on other rows, with its own knots, levels and contrasts. Unlike predict(), it
# needs no strata, offset or response.
model_columns <- function(fit, data) {
  variables <- read_variables(fit)
  evaluate <- function(name) {
    if (is.null(variables[[name]])) {
      return(numeric(nrow(data)))
    }
    as_fitted(evaluate_variable(variables[[name]], name, data), name, fit)
  }
  frame <- structure(
    sapply(rownames(variable_use(fit)), evaluate, simplify = FALSE),
    row.names = seq_len(nrow(data)), class = "data.frame"
  )
  terms <- fit$terms
  attr(terms, "intercept") <- 1L
  attr(frame, "terms") <- terms
  contrasts <- fit$contrasts[intersect(names(fit$contrasts), names(variables))]
  # A fit records a matrix of contrasts, or only the name of a function.
  standard <- paste0("contr.", c("treatment", "sum", "poly", "helmert", "SAS"))
  if (length(other <- setdiff(unlist(Filter(is.character, contrasts)), standard))) {
    stop("The R model uses the contrasts ", other[1], ", which are not R's own. Refit without them.")
  }
  x <- stats::model.matrix(terms, frame, if (length(contrasts)) contrasts)
  x <- x[, names(fit$coefficients), drop = FALSE]
  refuse_unestimated_levels(fit, x)
  as.double(x)
}

# Rows of a level whose coefficient is NA would be scored as the reference level.
refuse_unestimated_levels <- function(fit, x) {
  uses <- variable_use(fit)
  for (label in names(fit$assign)[colSums(uses & rownames(uses) %in% names(fit$xlevels)) > 0]) {
    lacking <- is.na(fit$coefficients[fit$assign[[label]]])
    needed <- names(lacking)[lacking & colSums(x[, names(lacking), drop = FALSE] != 0) > 0]
    if (length(needed) && !all(lacking)) {
      stop("R could not estimate ", needed[1], ", a level that some rows have. Recode those rows.")
    }
  }
}

as_fitted <- function(values, name, fit) {
  if (anyNA(values)) {
    stop("The R model needs ", name, ", which is missing or out of range in some of the rows.")
  }
  levels <- fit$xlevels[[name]]
  if (!is.null(levels)) {
    return(factor(levels[match_levels(values, levels, name)], levels))
  }
  if (is.factor(values)) stop(name, " is a number in the R model, and a factor here. Convert it.")
  if (attr(fit$terms, "dataClasses")[[name]] != "logical") {
    return(values + 0)
  }
  if (!all(values == 0 | values == 1)) stop(name, " is TRUE or FALSE in the R model. Recode it so here.")
  as.logical(values)
}

match_levels <- function(values, levels, name) {
  numbers <- label_number(levels)
  numbers[numbers %in% numbers[duplicated(numbers)]] <- NA
  found <- match(as.character(values), levels)
  found[is.na(found)] <- match(label_number(values[is.na(found)]), numbers, incomparables = NA)
  if (anyNA(found)) {
    unseen <- values[is.na(found)][1]
    stop("The R model never saw the level '", unseen, "' of ", name, ". Recode those rows.")
  }
  found
}
