# A column travels as list(kind, values, ...), with numbers as doubles and NaN for a missing one.

make_column <- function(part) {
  values <- part$values
  values[is.na(values)] <- NA
  column <- switch(part$kind,
    logical = as.logical(values),
    integer = as.integer(values),
    date = .Date(values),
    time = .POSIXct(values, shared_zone(part$zone)),
    factor = structure(
      as.integer(values),
      levels = as.character(make_column(part$levels)),
      class = c(if (isTRUE(part$ordered == 1)) "ordered", "factor"),
      pandas.levels = if (part$levels$kind != "text") make_column(part$levels)
    ),
    values
  )
  if (twice <- anyDuplicated(levels(column))) {
    stop("Two categories would both be '", levels(column)[twice], "' in R. Round or rename them.")
  }
  attr(column, "pandas.dtype") <- part$dtype
  column
}

# R and pandas read the offset in a name such as UTC+02:00 with opposite signs.
shared_zone <- function(zone) if (zone %in% OlsonNames()) zone else "UTC"

# A time that names no zone is shown in the session's.
zone_of <- function(times) {
  zones <- c(attr(times, "tzone")[1], Sys.getenv("TZ"))
  shared_zone(if (any(nzchar(zones))) zones[nzchar(zones)][1] else suppressWarnings(Sys.timezone()))
}

make_frame <- function(columns, names, rows, index = NULL) {
  rows <- if (is.null(index)) .set_row_names(as.integer(rows)) else c(make_column(index))
  structure(lapply(columns, make_column), names = names, row.names = rows, class = "data.frame")
}

split_column <- function(column, name) {
  if (inherits(column, "POSIXlt")) column <- as.POSIXct(column)
  if (is.list(column) || !is.null(dim(column)) || is.complex(column) || is.raw(column)) {
    stop("The column '", name, "' is not a plain vector. Split it up, or leave it out.")
  }
  part <- if (is.factor(column)) {
    original <- attr(column, "pandas.levels")
    if (!identical(as.character(original), levels(column))) original <- levels(column)
    codes <- match(as.character(column), original[!is.na(original)])
    list(
      kind = "factor", values = as.double(codes), ordered = is.ordered(column),
      levels = split_column(if (anyNA(original)) original[!is.na(original)] else original, name)
    )
  } else if (inherits(column, "integer64")) {
    need_package("bit64")
    list(kind = "text", values = as.character(column), dtype = "Int64")
  } else if (inherits(column, c("Date", "POSIXct"))) {
    values <- as.double(column)
    if (any(is.infinite(values))) stop("The column '", name, "' has an infinite date. Make it NA.")
    if (inherits(column, "Date")) {
      list(kind = "date", values = floor(values))
    } else {
      list(kind = "time", values = values, zone = zone_of(column))
    }
  } else if (is.character(column)) {
    list(kind = "text", values = enc2utf8(as.vector(column)))
  } else {
    list(kind = typeof(column), values = as.double(column))
  }
  if (is.null(part$dtype)) part$dtype <- attr(column, "pandas.dtype")
  part
}

split_frame <- function(frame) {
  if (!is.data.frame(frame)) stop("from_r takes an R data frame, not a ", class(frame)[1], ".")
  list(
    names = names(frame),
    rows = nrow(frame),
    columns = unname(Map(split_column, frame, names(frame))),
    index = if (.row_names_info(frame) > 0) split_column(attr(frame, "row.names"), "row.names")
  )
}
