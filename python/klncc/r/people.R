# What a coxph remembers of each row, from which Python tells whether they are a borrower's people.

people_of <- function(fit) {
  if (!length(fit$linear.predictors)) {
    return(NULL)
  }
  score <- fit$linear.predictors + sum(fit$means * fit$coefficients, na.rm = TRUE)
  y <- if (is.null(fit$y)) fit$model[[1]] else fit$y
  names <- names(fit$residuals)
  numbers <- strtoi(names, 10L)
  rows <- if (is.null(names)) seq_along(score) else if (anyNA(numbers)) names else numbers
  c(list(score = unname(score), rows = rows), follow_up(fit, y))
}

follow_up <- function(fit, y) {
  if (inherits(y, "Surv") && !anyNA(y <- unname(unclass(y)))) {
    c(if (!inherits(fit, "clogit")) list(time = y[, ncol(y) - 1]), list(event = y[, ncol(y)]))
  }
}

# The response, and then the offsets.
other_variables <- function(fit) as.list(attr(fit$terms, "variables"))[-1][c(1, attr(fit$terms, "offset"))]

# The fit's columns on a borrower's rows, and those people as people_of() would describe them. A
# sample from the lender's cohort often has its follow-up too.
view_of <- function(fit, data) {
  columns <- matrix(model_columns(fit, data), nrow(data))
  if (!all(is.finite(columns))) stop("The R model's terms are not finite in some rows. Check their variables.")
  functions <- list2env(OUTCOME_FUNCTIONS, parent = emptyenv())
  others <- lapply(other_variables(fit), function(expression) {
    if (all(all.names(expression) %in% c(names(data), names(OUTCOME_FUNCTIONS)))) {
      tryCatch(suppressWarnings(eval(expression, data, functions)), error = function(...) NULL)
    }
  })
  score <- drop(columns %*% replace(fit$coefficients, is.na(fit$coefficients), 0))
  for (offset in others[-1]) {
    if (length(offset) == length(score) && all(is.finite(offset))) score <- score + offset
  }
  y <- if (NROW(others[[1]]) == length(score)) others[[1]]
  list(columns = columns, people = c(list(score = score), follow_up(fit, y)))
}

# A fit from a file may name any function, so only these are run.
OUTCOME_FUNCTIONS <- c(
  list(Surv = function(...) survival::Surv(...), offset = identity),
  mget(c("(", "+", "-", "*", "/", "==", "!=", ">", "<", "%in%", "c", "log", "as.numeric", "I"), baseenv())
)
