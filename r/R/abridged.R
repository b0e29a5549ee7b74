# On many rows, R's ns() or factor() takes longer than the whole fit. So R evaluates these functions
# of one column on a probe of a few values, and klncc, if it agrees there, computes all the rows.

MANY_ROWS <- 5000
BASES <- c(ns = "splines", bs = "splines", poly = "stats", scale = "base")
FACTORS <- c(factor = "base", as.factor = "base", ordered = "base", as.ordered = "base")

# As read_part(), or NULL for any other expression. A basis has its column in place of its values,
# since both lack the same rows.
abridged_part <- function(expression, scope) {
  name <- function_of(expression)
  package <- c(BASES, FACTORS)[name]
  if (is.na(package) || !is_of_one_column(expression, scope)) {
    return(NULL)
  }
  called <- if (is.name(expression[[1]])) get0(name, scope$env, mode = "function") else eval(expression[[1]])
  if (!identical(called, getExportedValue(package, name))) {
    return(NULL)
  }
  column <- as.character(expression[[2]])
  x <- scope$raw[[column]]
  is_factor <- name %in% names(FACTORS)
  probe <- new_table(stats::setNames(list(if (is_factor) unique(x) else spread_of(x)), column))
  values <- tryCatch(eval(expression, probe, scope$env), warning = function(...) NULL, error = function(...) NULL)
  if (is.null(values)) {
    return(NULL)
  }
  label <- label_of(expression)
  part <- list(
    label = label, reads = column, probe = probe, columns = as_columns(values, label),
    texts = list(portable_text(expression, scope)), expression = expression,
    call = stats::makepredictcall(values, expression)
  )
  c(part, if (is_factor) list(values = values[match(x, probe[[1]])]) else list(values = x, example = unclass(values)[1, , drop = FALSE]))
}

# Whether a call's first argument is a column of plain numbers, and the others read no column.
is_of_one_column <- function(call, scope) {
  if (length(call) < 2 || !is.name(call[[2]]) || isTRUE(nzchar(names(call)[2]))) {
    return(FALSE)
  }
  x <- scope$raw[[as.character(call[[2]])]]
  is.numeric(x) && !is.object(x) && is.null(dim(x)) && !any(all.vars(call[-2]) %in% names(scope$raw))
}

# With the extremes and any NA, so that R meets whatever it would warn of.
spread_of <- function(x) c(x[c(seq(1, length(x), by = length(x) %/% 500), which.min(x), which.max(x))], if (anyNA(x)) NA)
