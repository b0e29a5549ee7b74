# The calls into Python. All go through klncc._from_r.calls.run(), with data and never with code.

session <- new.env()

backend <- function() {
  if (is.null(session$run)) {
    run <- import_backend()$run
    about <- run("about", NULL)$value
    ours <- as.character(utils::packageVersion("klncc"))
    if (sub("^(\\d+\\.\\d+\\.\\d+).*", "\\1", about$version) != ours) {
      refuse("The R package is klncc ", ours, ", but Python has ", about$version, ". ", HOW_TO_INSTALL)
    }
    session$r_code <- about$r_code
    session$run <- run
  }
  session$run
}

refuse <- function(...) stop(errorCondition(paste0(...), class = "klncc_error"))

# Runs one of the backend's calls, and raises its warnings and its error as R's.
ask <- function(.name, ...) run_call(.name, list(...))

run_call <- function(name, arguments) {
  found <- backend()(name, to_python(arguments))
  for (k in seq_along(found$warnings)) {
    warning(warningCondition(found$warnings[[k]], class = union(found$classes[[k]], "klncc_warning")))
  }
  if (!is.null(found$error)) refuse(found$error)
  from_python(found$value)
}

# An object that stays in Python. saveRDS() cannot keep that, so a handle also has the call that
# made it, as plain R values, and repeats the call on first use in another session.
remote <- function(.name, ...) {
  handle <- new.env(parent = emptyenv())
  handle$name <- .name
  handle$arguments <- list(...)
  handle$object <- run_call(.name, handle$arguments)
  structure(handle, class = "klncc_handle")
}

revive <- function(handle) {
  backend()
  if (reticulate::py_is_null_xptr(handle$object)) {
    object <- suppressWarnings(run_call(handle$name, handle$arguments), classes = "klncc_warning")
    if (!is.null(handle$coefficients)) {
      again <- ask("coefficients", fit = object)
      if (!isTRUE(all.equal(again, handle$coefficients, tolerance = 1e-6))) {
        refuse("This release of klncc gives the stored fit other coefficients. Fit it again.")
      }
    }
    handle$object <- object
  }
  handle$object
}

to_python <- function(x) {
  if (inherits(x, "klncc_handle")) {
    revive(x)
  } else if (is.data.frame(x)) {
    encode_table(x)
  } else if (is.list(x)) {
    lapply(x, to_python)
  } else {
    x
  }
}

from_python <- function(x) {
  if (inherits(x, "python.builtin.object")) {
    x
  } else if (is.list(x) && ".table" %in% names(x)) {
    columns <- lapply(x$.table, function(values) if (length(values)) from_python(values) else logical())
    new_table(stats::setNames(columns, unlist(x$names)))
  } else if (is.list(x)) {
    lapply(x, from_python)
  } else {
    if (length(dim(x)) == 1) dim(x) <- NULL
    if (is.double(x) && anyNA(x)) x[is.na(x)] <- NA
    x
  }
}

new_table <- function(columns, rows = .set_row_names(if (length(columns)) NROW(columns[[1]]) else 0L)) {
  structure(columns, names = as.character(names(columns)), row.names = rows, class = "data.frame")
}

is_column <- function(x) is.atomic(x) && length(x) && NCOL(x) == 1 && !is.complex(x) && !is.raw(x)

# reticulate would turn an integer NA into a number, and a logical one into FALSE.
encode_column <- function(x) {
  if (is.character(x) || inherits(x, "integer64")) x <- factor(as.character(x))
  if (is.factor(x)) {
    codes <- as.integer(x) - 1L
    if (anyNA(codes)) codes[is.na(codes)] <- -1L
    return(list(values = `dim<-`(codes, length(codes)), levels = as.list(level_names(x))))
  }
  logical <- is.logical(x)
  x <- if (is.double(x) || is.object(x) || anyNA(x)) as.double(x) else as.vector(x)
  dim(x) <- length(x)
  list(values = x, logical = logical)
}

level_names <- function(x) enc2utf8(replace(levels(x), is.na(levels(x)), "(no value)"))

encode_table <- function(data) {
  rows <- if (.row_names_info(data) <= 0) nrow(data) else attr(data, "row.names")
  if (.row_names_info(data) > 0) rows <- if (is.integer(rows)) as.array(rows) else as.list(rows)
  usable <- vapply(data, is_column, TRUE) & !duplicated(names(data)) & nzchar(names(data))
  columns <- unclass(data)[usable]
  # A sample's positions in its cohort count from 1 in R and from 0 in Python, so the names differ.
  for (name in grep("cohort_position$", names(columns), value = TRUE)) {
    columns[[sub("position$", "row", name)]] <- columns[[name]] - 1L
    columns[[name]] <- NULL
  }
  list(.table = lapply(columns, encode_column), rows = rows)
}

# A named list arrives as a dict, even if it is empty. NULL stands for Python's default.
keywords <- function(values) {
  values <- values[!vapply(values, is.null, TRUE)]
  if (length(values)) values else stats::setNames(list(), character())
}

refuse_unused <- function(...) {
  if (...length()) {
    name <- c(setdiff(...names(), c("", NA)), "that has no name")[1]
    refuse("klncc has no use for the argument ", name, " here. Remove it, or check its spelling.")
  }
}
