# New rows for a model, with the columns that only R can compute.

# With `partial`, a term is left out if the data has none of its variables.
computed_columns <- function(model, data, partial = FALSE) {
  columns <- list()
  for (part in model$computed) {
    absent <- setdiff(part$reads, names(data))
    if (partial && length(absent) && length(absent) == length(part$reads)) next
    if (length(absent)) refuse("The data needs the column ", absent[1], ", for ", part$label, ".")
    columns <- c(columns, as_columns(evaluate_again(part, model, data), part$label))
  }
  columns
}

# An unknown function may look at all its rows, as rank() does, or may have changed since the fit.
# So the new rows are computed beside the model's own, whose values must stay as they were.
evaluate_again <- function(part, model, data) {
  if (is.name(part$expression)) {
    values <- data[[part$label]]
    if (NCOL(values) != NCOL(part$values) || !identical(colnames(values), colnames(part$values))) {
      refuse("The matrix ", part$label, " must have the columns that it had in the fit.")
    }
    return(values)
  }
  own <- seq_len(nrow(model$raw))
  both <- rbind(model$raw[part$reads], data[part$reads], make.row.names = FALSE)
  values <- if (length(part$reads)) eval(part$call, both, model$env)
  rows <- function(which) if (is.matrix(values)) values[which, , drop = FALSE] else values[which]
  if (NROW(values) != length(own) + nrow(data) || !same_values(rows(own), part$values)) {
    refuse(
      "The values of ", part$label, " depend on more than each row's own columns, so they are not ",
      "known for other data. Compute it as a column, and refit."
    )
  }
  rows(-own)
}

same_values <- function(a, b) isTRUE(all.equal(as.vector(a), as.vector(b), check.attributes = FALSE))

as_table <- function(data, what) {
  if (!is.list(data)) refuse(what, " must be a data frame.")
  if (is.data.frame(data)) {
    data <- new_table(columns_of(data), .row_names_info(data, 0L))
  } else {
    data <- as.data.frame(data, check.names = FALSE)
  }
  if (!nrow(data)) refuse(what, " has no rows.")
  data
}

# `data` as Python must see it for these fits.
new_rows <- function(fits, data, what = "newdata", partial = FALSE) {
  data <- as_table(data, what)
  added <- list()
  for (fit in fits) {
    sources <- lapply(rev(fit$sources), computed_columns, data, partial = TRUE)
    own <- c(computed_columns(fit$inputs, data, partial), do.call(c, sources))
    own <- own[!duplicated(names(own))]
    for (name in intersect(names(own), names(added))) {
      if (!same_values(own[[name]], added[[name]])) refuse_unlike(name, "the fits")
    }
    added[names(own)] <- own
  }
  data[names(added)] <- added
  data
}

# Terms that R computed are matched by their labels, which say nothing of their knots.
require_same_meaning <- function(model, other, where) {
  for (part in model$computed) {
    for (twin in Filter(function(each) each$label == part$label, other$computed)) {
      if (!same_values(evaluate_again(part, model, other$raw), twin$values)) refuse_unlike(part$label, where)
    }
  }
}

refuse_unlike <- function(label, where) {
  refuse(label, " means different things in ", where, ". Write out its knots, or compute it as a column.")
}

# A value for each row of the caller's data, on the rows that Python was sent.
on_sent_rows <- function(x, model) {
  sent <- model$rows$sent
  if (is.null(sent) || NROW(x) != nrow(model$raw)) x else if (is.null(dim(x))) x[sent] else x[sent, , drop = FALSE]
}

# Those of these columns that the model's data has, on its complete rows.
used_rows <- function(model, columns) {
  if (is.null(model$raw)) {
    return(design_rows(model, columns))
  }
  model$raw[model$rows$used, intersect(columns, names(model$raw)), drop = FALSE]
}

row_names <- function(model) if (!is.null(model$raw)) as.character(attr(model$raw, "row.names")[model$rows$used])
