# The calls into Python. All go through klncc._from_r.calls.run(), with data and never with code.

session <- list2env(list(cells = c(0, 0)))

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

# As bare doubles or integers, since reticulate would turn a logical NA into FALSE.
bare_values <- function(x) {
  if (is.factor(x)) x <- unclass(x)
  if (is.object(x)) as.double(x) else if (is.logical(x)) as.integer(x) else as.vector(x)
}

# NumPy arrays on R's own memory. reticulate's exported ways copy each column, and R's garbage
# collector then takes longer than the fit.
as_arrays <- function(columns) {
  session$cells <- session$cells + sum(lengths(columns))
  share <- get0("r_convert_dataframe", asNamespace("reticulate"), inherits = FALSE)
  if (is.null(share) || !length(columns)) {
    return(lapply(columns, as.array))
  }
  before <- options(reticulate.pandas_use_nullable_dtypes = FALSE)
  on.exit(options(before))
  share(columns, FALSE)
}

# Python frees a fit's memory only after R has collected its handle, and R, which cannot see that
# memory, is in no hurry. So collect by the cells sent: cheaply and often, in full now and then.
free_dead_fits <- function() {
  due <- session$cells > c(1e7, 2e8)
  if (any(due)) gc(verbose = FALSE, full = due[2])
  session$cells <- session$cells * !due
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
  columns <- lapply(columns, function(x) if (is.character(x) || inherits(x, "integer64")) factor(as.character(x)) else x)
  kinds <- lapply(columns, function(x) if (is.factor(x)) as.list(level_names(x)) else is.logical(x))
  list(.table = as_arrays(stats::setNames(lapply(columns, bare_values), seq_along(columns))), kinds = kinds, rows = rows)
}

# A named list arrives as a dict, even if it is empty. NULL stands for Python's default.
keywords <- function(values) {
  values <- values[!vapply(values, is.null, TRUE)]
  if (length(values)) values else stats::setNames(list(), character())
}

# As match.arg(), but its error names the argument.
one_of <- function(value) {
  name <- as.character(substitute(value))
  choices <- eval(formals(sys.function(sys.parent()))[[name]])
  place <- if (identical(value, choices)) 1 else if (is.character(value)) pmatch(value, choices)
  if (length(place) != 1 || is.na(place)) refuse(name, " must be one of ", toString(dQuote(choices, FALSE)), ".")
  choices[place]
}

refuse_unused <- function(...) {
  if (...length()) {
    name <- c(setdiff(...names(), c("", NA)), "that has no name")[1]
    refuse("klncc has no use for the argument ", name, " here. Remove it, or check its spelling.")
  }
}
