# Whether a variable of an R formula means the same on other rows.
#
# A variable is accepted only if it is built from functions of one row, and everything else that
# they take (breaks, knots, labels) is written out or was recorded by R. Reading gives each part
# of the expression one of these types:
#
#   constant  a value that is the same for every row
#   column    a column of the data, whose class a fit does not record
#   number    numbers or logicals
#   text      labels with no order
#   factor    labels whose order depends on the data
#   coded     labels whose order the expression fixes

ARITHMETIC <- c(
  "+", "-", "*", "/", "^", "%%", "%/%", "<", "<=", ">", ">=", "&", "|", "!", "abs", "sign", "sqrt",
  "exp", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "floor", "ceiling", "trunc",
  "round", "pmin", "pmax"
)
SEQUENCES <- c("c", ":", "seq", "rep", "list")
OTHER_ROW_WISE <- c(
  "(", "I", "==", "!=", "%in%", "is.na", "ifelse", "as.numeric", "as.integer", "as.character",
  "factor", "as.factor", "ordered", "as.ordered", "relevel", "cut", "scale", "poly", "ns", "bs"
)
KNOWN_FUNCTIONS <- c(ARITHMETIC, SEQUENCES, OTHER_ROW_WISE)
NAMED_CONSTANTS <- list(T = TRUE, F = FALSE, pi = pi)

# `env` is the formula's environment, and `factors` names the columns known to be factors or text.
# The result has the `expression` with its constants filled in, its `columns`, those of them that
# it uses as `numbers`, and whether it is `portable`: its label alone says what it holds.
read_variable <- function(expression, label, env = baseenv(), factors = character()) {
  scope <- list2env(list(env = env, factors = factors, numbers = character(), portable = TRUE))
  part <- tryCatch(read_part(expression, scope), error = function(condition) {
    stop(
      "The R model's term ", label, " ", conditionMessage(condition), ", so its values on other ",
      "data are not known. Compute it as a column, and refit the model in R."
    )
  })
  list(
    expression = part$expression, columns = names_in(part$expression),
    numbers = scope$numbers, portable = scope$portable
  )
}

names_in <- function(expression) if (is.language(expression)) all.vars(expression) else character()

typed <- function(type, expression) list(type = type, expression = expression)

read_part <- function(expression, scope) {
  if (!length(names_in(expression))) {
    value <- constant_value(expression, scope)
    if (length(value) != 1) stop("repeats a vector along the rows")
    return(typed("constant", value))
  }
  if (is.name(expression)) {
    return(typed(if (as.character(expression) %in% scope$factors) "factor" else "column", expression))
  }
  name <- function_name(expression, scope)
  arguments <- fill_named_constants(name, as.list(expression)[-1], scope)
  read <- switch(name,
    "(" = , I = read_identity,
    "==" = , "!=" = , is.na = read_equality,
    "%in%" = read_membership,
    ifelse = read_ifelse,
    as.numeric = , as.integer = , as.character = read_conversion,
    factor = , as.factor = , ordered = , as.ordered = , relevel = read_factor,
    cut = read_cut,
    scale = , poly = , ns = , bs = read_basis,
    if (name %in% ARITHMETIC) read_arithmetic else stop("calls ", name, "() on a column")
  )
  read(name, arguments, scope)
}

standard_function <- function(name) {
  package <- switch(name, ns = , bs = "splines", poly = , relevel = "stats", "base")
  getExportedValue(package, name)
}

function_name <- function(call, scope) {
  written <- deparse(call[[1]])[1]
  name <- sub("^(base|stats|splines):::?", "", written)
  if (!name %in% KNOWN_FUNCTIONS) stop("calls ", name, "()")
  found <- get0(written, scope$env, mode = "function")
  # Packages such as Matrix turn standard functions into S4 generics, which keep their meaning.
  is_generic <- isS4(found) && isTRUE(attr(found, "package") %in% c("base", "stats"))
  if (!is.null(found) && !is_generic && !identical(found, standard_function(name))) {
    stop("calls a ", name, "() that is not R's own")
  }
  name
}

constant_value <- function(expression, scope) {
  if (is.call(expression)) {
    arguments <- lapply(as.list(expression)[-1], constant_value, scope)
    return(do.call(standard_function(function_name(expression, scope)), arguments))
  }
  if (!is.name(expression)) {
    return(expression)
  }
  name <- as.character(expression)
  value <- NAMED_CONSTANTS[[name]]
  if (is.null(value) || !identical(get0(name, scope$env, ifnotfound = value), value)) {
    stop("takes a constant from '", name, "', whose value the fit does not record")
  }
  value
}

# T, F and pi are also common names of columns. Among a row's values they are read as constants
# only in x == T, ifelse(x, T, F) and sin(pi * x).
fill_named_constants <- function(name, arguments, scope) {
  used <- lapply(arguments, names_in)
  is_flag <- vapply(arguments, function(a) is.name(a) && as.character(a) %in% c("T", "F"), TRUE)
  if (all(unlist(used) %in% names(NAMED_CONSTANTS))) {
    return(arguments)
  }
  if (name %in% c("sin", "cos") && "pi" %in% used[[1]]) {
    value <- list(pi = constant_value(quote(pi), scope))
    return(list(do.call(substitute, list(arguments[[1]], value))))
  }
  fill <- which(names(arguments) == "na.rm")
  if (name %in% c("==", "!=") || name == "ifelse" && sum(is_flag) == 2) fill <- which(is_flag)
  arguments[fill] <- lapply(arguments[fill], constant_value, scope)
  arguments
}

call_of <- function(name, arguments) as.call(c(as.name(name), arguments))

by_name <- function(definition, arguments) {
  call <- tryCatch(match.call(definition, call_of("f", arguments)), error = function(condition) {
    stop("has unnamed arguments that R itself cannot reuse")
  })
  as.list(call)[-1]
}

# The expression of a part whose values are used as numbers.
as_number <- function(part, scope) {
  if (part$type %in% c("text", "factor", "coded") || is.character(part$expression)) {
    stop("depends on the order of a factor's levels")
  }
  if (part$type == "column") scope$numbers <- union(scope$numbers, names_in(part$expression))
  part$expression
}

read_number <- function(expression, scope) as_number(read_part(expression, scope), scope)

read_arithmetic <- function(name, arguments, scope) {
  typed("number", call_of(name, lapply(arguments, read_number, scope)))
}

read_identity <- function(name, arguments, scope) read_part(arguments[[1]], scope)

read_equality <- function(name, arguments, scope) {
  typed("number", call_of(name, lapply(arguments, function(a) read_part(a, scope)$expression)))
}

read_membership <- function(name, arguments, scope) {
  values <- read_part(arguments[[1]], scope)$expression
  typed("number", call(name, values, constant_value(arguments[[2]], scope)))
}

read_ifelse <- function(name, arguments, scope) {
  parts <- lapply(by_name(ifelse, arguments), read_part, scope)
  if (parts$test$type == "constant") stop("repeats its first row")
  is_text <- vapply(parts, function(part) part$type == "text" || is.character(part$expression), TRUE)
  # ifelse() turns a factor into its codes.
  arguments <- Map(function(p, text) if (text) p$expression else as_number(p, scope), parts, is_text)
  typed(if (any(is_text)) "text" else "number", call_of(name, arguments))
}

read_conversion <- function(name, arguments, scope) {
  part <- read_part(arguments[[1]], scope)
  if (name != "as.character" && part$type %in% c("column", "factor")) {
    stop("may depend on the order of a factor's levels")
  }
  if (part$type == "coded") scope$portable <- FALSE
  typed(if (name == "as.character") "text" else "number", call(name, part$expression))
}

# The fit records the levels and their order, so only levels= and labels= change a row's label.
read_factor <- function(name, arguments, scope) {
  arguments <- by_name(if (name == "relevel") stats::relevel else factor, arguments)
  x <- read_part(arguments[["x"]], scope)$expression
  if (is.null(arguments[["levels"]])) {
    if (!is.null(arguments[["labels"]])) stop("gives labels= without levels=")
    return(typed("factor", call("factor", x)))
  }
  if (!is.null(arguments[["labels"]])) scope$portable <- FALSE
  typed("coded", call_of("factor", c(list(x), settings_of(arguments, scope))))
}

settings_of <- function(arguments, scope) {
  lapply(arguments[names(arguments) != "x"], constant_value, scope)
}

read_cut <- function(name, arguments, scope) {
  arguments <- by_name(cut.default, arguments)
  settings <- settings_of(arguments, scope)
  if (length(settings[["breaks"]]) < 2) stop("takes its breaks from the range of the data")
  if (!is.null(settings[["labels"]])) scope$portable <- FALSE
  type <- if (isFALSE(settings[["labels"]])) "number" else "coded"
  typed(type, call_of(name, c(list(read_number(arguments[["x"]], scope)), settings)))
}

# These learn from the data. R writes what they learned into the call, but only into the outermost
# one, and not into base::scale().
read_basis <- function(name, arguments, scope) {
  arguments <- by_name(standard_function(name), arguments)
  is_values <- names(arguments) %in% c("x", "")
  settings <- settings_of(arguments[!is_values], scope)
  is_given <- function(value) is.numeric(value) || isFALSE(value)
  fixed <- switch(name,
    scale = is_given(settings[["center"]]) && is_given(settings[["scale"]]),
    poly = !is.null(settings[["coefs"]]) || isTRUE(as.logical(settings[["raw"]])),
    !is.null(settings[["Boundary.knots"]]) && is.null(settings[["df"]])
  )
  if (!fixed) stop("calls ", name, "() where R does not record what it learned from the data")
  scope$portable <- FALSE
  typed("number", call_of(name, c(lapply(arguments[is_values], read_number, scope), settings)))
}

# A variable from read_variable() on other rows. Nothing in the user's workspace is in reach.
evaluate_variable <- function(variable, label, data) {
  for (name in variable$numbers) {
    if (!is.numeric(data[[name]]) && !is.logical(data[[name]])) {
      stop("The R model's term ", label, " takes ", name, " as a number, not a factor. Convert it.")
    }
  }
  functions <- sapply(KNOWN_FUNCTIONS, standard_function, simplify = FALSE)
  comparisons <- c("==", "!=", "%in%")
  functions[comparisons] <- lapply(functions[comparisons], comparing_labels, label)
  eval(variable$expression, data, list2env(functions, parent = emptyenv()))
}

# R prints 100000 as 1e+05 unless it is an integer, so labels that are numbers go by their value.
label_number <- function(labels) {
  if (is.numeric(labels) || is.logical(labels)) {
    return(as.double(labels))
  }
  text <- as.character(labels)
  flag <- match(tolower(text), c("false", "true")) - 1
  ifelse(is.na(flag), suppressWarnings(as.double(text)), flag)
}

# sex == "male" is FALSE on every row of a study that writes "Male", or 1.
comparing_labels <- function(compare, label) {
  force(compare)
  function(a, b) {
    is_number <- vapply(list(a, b), function(x) all(is.na(x) | !is.na(label_number(x))), TRUE)
    if (all(is_number)) {
      return(compare(label_number(a), label_number(b)))
    }
    sides <- lapply(list(a, b), as.character)
    distinct <- lapply(sides, function(x) unique(x[!is.na(x)]))
    shared <- intersect(distinct[[1]], distinct[[2]])
    alike <- do.call(intersect, lapply(distinct, function(x) tolower(trimws(x))))
    if (any(is_number) && !length(shared) || length(alike) > length(shared)) {
      stop("The R model's term ", label, " has labels that are written otherwise here. Recode them.")
    }
    compare(sides[[1]], sides[[2]])
  }
}
