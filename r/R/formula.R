# R's reading of a formula. It evaluates the variables as model.frame() does, but leaves the model
# matrix, and the crossing of strata, to Python: on many rows those would cost more than the fit.

UNSUPPORTED <- c(
  tt = "Split the follow-up into (start, stop] rows instead.",
  frailty = "Use strata() or cluster() instead.",
  pspline = "Use splines::ns() instead.",
  ridge = "Pass lambda and alpha = 0 instead."
)
SAMPLED <- "(at_risk|set_time|cohort_row|cohort_position)$"

label_of <- function(expression) {
  if (is.name(expression)) as.character(expression) else paste(deparse(expression, width.cutoff = 500L), collapse = " ")
}

function_of <- function(expression) {
  if (is.call(expression)) sub("^(survival|stats|base|splines)::", "", label_of(expression[[1]])) else ""
}

# `columns` holds the expressions for weights, cluster and id. `also` names further variables to
# send, and `whole` sends every column of the data.
read_formula <- function(formula, data, matched, columns = list(), subset = NULL, na.action = NULL,
                         options = list(), also = character(), whole = FALSE, abridge = TRUE) {
  if (length(formula) != 3) refuse("The formula needs a response, as in case ~ x + strata(set).")
  is_sample <- sum(grepl(SAMPLED, names(data))) > 1
  if (is_sample && "." %in% all.vars(formula)) {
    refuse("In a sample, the dot would take in columns that give the outcome away. Name the terms.")
  }
  terms <- stats::terms(formula, data = data)
  env <- environment(formula)
  if (!exists("Surv", env)) env <- list2env(list(Surv = survival::Surv), parent = env)
  expressions <- as.list(attr(terms, "variables"))[-1]
  plain <- plain_response(expressions[[1]], data, env)
  outcome <- eval(if (is.null(plain)) expressions[[1]] else plain[[1]], data, env)
  is_surv <- inherits(outcome, "Surv") || length(plain) > 1
  if (isTRUE(matched == is_surv)) {
    refuse(if (matched) "A Surv() response needs kl_coxph()." else "kl_coxph() needs a Surv() response.")
  }
  matched <- !is_surv
  named <- c(all.vars(terms), also, if (whole || is_sample) names(data))
  scope <- list(data = data, env = env, raw = raw_columns(named, data, env, NROW(outcome)))
  scope$abridge <- abridge && nrow(scope$raw) > MANY_ROWS
  response <- if (is.null(plain)) read_response(expressions[[1]], outcome, scope) else lapply(plain, read_part, scope)
  variables <- lapply(expressions[-1], read_variable, scope)
  given <- list(columns = columns, options = options)
  columns <- Filter(Negate(is.null), lapply(columns, eval, data, env))
  for (name in names(columns)) require_rows(columns[[name]], name, scope)
  if (any(columns$weights <= 0, na.rm = TRUE)) refuse("Weights must be above zero. Use subset to drop rows.")

  uses <- attr(terms, "factors")
  uses <- if (length(uses)) uses[-1, , drop = FALSE] else matrix(0, length(variables), 0)
  idle <- rowSums(uses) == 0 & vapply(variables, `[[`, "", "role") == "covariate"
  rows <- choose_rows(
    c(lapply(c(response, parts_of(variables[!idle])), `[[`, "values"), columns),
    lapply(parts_of(variables[idle]), `[[`, "values"), eval(subset, data, env), na.action, scope$raw
  )
  coded <- code_terms(terms, variables, uses, idle, rows, scope)
  table <- scope$raw
  table[sprintf("(%s)", names(columns))] <- columns
  options[names(columns)] <- sprintf("(%s)", names(columns))
  parts <- parts_of(variables[!idle])
  handle <- tryCatch(
    remote("build_model",
      data = table, rows = if (!is.null(rows$sent)) as.array(rows$sent - 1L), matched = matched,
      response = lapply(response, describe_part), variables = coded$variables, terms = coded$terms,
      complete = length(rows$used), options = keywords(options)
    ),
    klncc_error = function(refusal) if (!any(lengths(lapply(parts, `[[`, "probe")))) stop(refusal)
  )
  if (is.null(handle)) { # klncc may have refused a term that R, given all the rows, can compute
    return(read_formula(formula, data, matched, given$columns, subset, na.action, given$options, also, whole, FALSE))
  }
  made_here <- if (any(lengths(lapply(parts, `[[`, "columns")))) unlist(ask("computed_columns", model = handle))
  list(
    handle = handle, matched = matched, terms = terms, raw = scope$raw, env = env, rows = rows,
    weights = columns$weights,
    unclear = coded$unclear, reads = unique(unlist(lapply(parts, `[[`, "reads"))),
    computed = Filter(function(part) any(names(part$columns) %in% made_here), parts)
  )
}

parts_of <- function(variables) do.call(c, lapply(variables, `[[`, "parts"))

# The variables that have a value for each row, from the data or else from the formula's scope.
raw_columns <- function(names, data, env, n) {
  names <- unique(names[nzchar(names)])
  inside <- intersect(names, names(data))
  outside <- mget(setdiff(names, inside), env, ifnotfound = list(NULL), inherits = TRUE)
  found <- Filter(function(x) is.atomic(x) && NROW(x) == n, c(columns_of(data, inside), outside))
  has_names <- is.data.frame(data) && nrow(data) == n
  new_table(found, if (has_names) .row_names_info(data, 0L) else .set_row_names(n))
}

# Python reads these columns in place, so they must be safe from data.table's changes by reference.
columns_of <- function(data, which = seq_along(data)) {
  columns <- as.list(data)[which]
  if (inherits(data, "data.table")) lapply(columns, function(x) x[seq_along(x)]) else columns
}

require_rows <- function(values, label, scope) {
  if (!is.atomic(values) || NROW(values) != nrow(scope$raw)) {
    refuse(label, " must be a vector with a value for each of the ", nrow(scope$raw), " rows.")
  }
}

# The columns of a response that Surv() would leave as they are, which saves copying them.
plain_response <- function(expression, data, env) {
  is_surv <- function_of(expression) == "Surv" && identical(get("Surv", env), survival::Surv)
  names <- if (is_surv) as.list(expression)[-1] else list(expression)
  if (length(names) != 1 + is_surv || !is.null(names(names)) || !all(vapply(names, is.name, TRUE))) {
    return(NULL)
  }
  values <- lapply(names, eval, data, env)
  is_bare <- function(x) (is.numeric(x) || is.logical(x)) && is.null(attributes(x)) && length(x)
  event <- values[[length(values)]]
  if (all(vapply(values, is_bare, TRUE)) && isTRUE(min(event) >= 0 && max(event) <= 1)) names
}

read_response <- function(expression, outcome, scope) {
  matched <- !inherits(outcome, "Surv")
  given <- list(expression)
  if (matched) {
    outcome <- survival::Surv(rep(1, NROW(outcome)), outcome)
  } else if (function_of(expression) == "Surv") {
    given <- as.list(match.call(survival::Surv, expression))
    given <- given[intersect(c("time", "time2", "event"), names(given))]
  }
  if (!attr(outcome, "type") %in% c("right", "counting")) {
    refuse("The outcome must be one kind of event, as 0/1, 1/2 or TRUE/FALSE, with right censoring.")
  }
  outcome <- unclass(outcome)
  places <- if (matched) 2 else seq_len(ncol(outcome))
  if (length(given) != length(places)) given <- list(NULL)
  unname(Map(function(j, written) {
    values <- outcome[, j]
    if (is.name(written) && identical(as.double(scope$raw[[as.character(written)]]), values)) {
      return(read_part(written, scope))
    }
    texts <- if (!is.null(written)) {
      lapply(list(written, bquote(as.numeric(.(written))), bquote(as.numeric(.(written) == 2))), portable_text, scope)
    }
    label <- sprintf("(%s)", colnames(outcome)[j])
    list(label = label, values = values, columns = as_columns(values, label), texts = texts)
  }, places, given))
}

read_variable <- function(expression, scope) {
  name <- function_of(expression)
  if (!is.na(advice <- UNSUPPORTED[if (startsWith(name, "frailty.")) "frailty" else name])) {
    refuse("klncc has no ", name, "(). ", advice)
  }
  role <- if (name %in% c("strata", "cluster", "offset")) name else "covariate"
  arguments <- if (role == "covariate") list(expression) else as.list(expression)[-1]
  if (role == "strata" && !is.null(names(arguments))) {
    expression[[1]] <- quote(survival::strata)
    arguments <- list(expression)
  }
  parts <- unname(lapply(arguments, read_part, scope))
  list(label = label_of(expression), role = role, expression = expression, parts = parts)
}

# One evaluated expression. `call` computes it again, with the knots that R learned.
read_part <- function(expression, scope) {
  if (scope$abridge && !is.null(part <- abridged_part(expression, scope))) {
    return(part)
  }
  values <- eval(expression, scope$data, scope$env)
  label <- label_of(expression)
  require_rows(values, label, scope)
  reads <- all.vars(expression)
  part <- list(label = label, values = values, reads = reads[reads %in% names(scope$raw)])
  if (is.name(expression) && is_column(values)) {
    return(part)
  }
  c(part, list(
    columns = as_columns(values, label), texts = list(portable_text(expression, scope)),
    expression = expression, call = stats::makepredictcall(values, expression)
  ))
}

as_columns <- function(values, label) {
  if (NCOL(values) == 1) {
    return(new_table(stats::setNames(list(if (is.matrix(values)) c(values) else values), label)))
  }
  places <- seq_len(ncol(values))
  values <- unclass(values)
  new_table(stats::setNames(lapply(places, function(j) as.double(values[, j])), sprintf("%s[%d]", label, places)))
}

describe_part <- function(part) {
  list(label = part$label, values = part$columns, probe = part$probe, texts = as.list(part$texts), reads = as.list(part$reads))
}

# The expression as klncc's formulas would have it: with the caller's constants written out, and
# with no ordered factors, whose contrasts travel separately.
portable_text <- function(expression, scope) {
  rewrite <- function(x) {
    if (is.name(x) && nzchar(name <- as.character(x)) && !name %in% names(scope$raw)) {
      value <- get0(name, scope$env)
      return(if (is.atomic(value) && length(value) %in% 1:1000) as.vector(value) else x)
    }
    if (!is.call(x)) {
      return(x)
    }
    if (function_of(x) %in% c("ordered", "as.ordered")) x[[1]] <- quote(factor)
    arguments <- as.list(x)[-1]
    arguments[intersect(names(arguments), c("ordered", "ordered_result"))] <- NULL
    as.call(c(x[[1]], lapply(arguments, rewrite)))
  }
  text <- deparse(rewrite(expression), width.cutoff = 500L, backtick = TRUE, control = "digits17")
  paste(text, collapse = " ")
}

# On long columns the BLAS is five times as quick as anyNA(), which for a factor calls is.na().
has_gaps <- function(x) {
  if (!is.double(x) || !is.null(attributes(x)) || length(x) <= MANY_ROWS) {
    return(anyNA(unclass(x)))
  }
  before <- options(matprod = "blas")
  on.exit(options(before))
  is.na(drop(x %*% x))
}

# Positions in the data. Python is `sent` the incomplete rows too, because absolute risk must count
# the cases among them. It would not notice a gap in an `idle` variable, such as the x of `. - x`.
choose_rows <- function(values, idle, subset, na.action, raw) {
  all <- seq_len(nrow(raw))
  if (is.null(subset) && length(all) && !any(vapply(c(values, idle), has_gaps, TRUE))) {
    return(list(used = all))
  }
  chosen <- if (is.null(subset)) all else if (is.character(subset)) match(subset, row.names(raw)) else all[subset]
  chosen <- chosen[!is.na(chosen)]
  is_complete <- function(values) {
    values <- Filter(has_gaps, values)
    if (length(values)) stats::complete.cases(new_table(values))[chosen] else rep(TRUE, length(chosen))
  }
  complete <- is_complete(c(values, idle))
  if (!length(chosen)) refuse(if (length(all)) "subset chooses no row." else "data has no rows.")
  if (!any(complete)) {
    empty <- names(Filter(function(x) all(is.na(x)), raw[chosen, , drop = FALSE]))
    refuse("There is no complete row to fit.", if (length(empty)) paste0(" These are NA in every row: ", toString(empty), "."))
  }
  sent <- chosen[is_complete(idle)]
  rows <- list(used = chosen[complete], sent = if (!identical(sent, all)) sent)
  if (!all(complete)) {
    action <- match.fun(if (is.null(na.action)) getOption("na.action", "na.omit") else na.action)
    gaps <- new_table(list(row = replace(chosen, !complete, NA)), attr(raw, "row.names")[chosen])
    kept <- action(gaps)
    if (!identical(kept$row, rows$used)) refuse("na.action must drop the incomplete rows, or stop.")
    rows$na.action <- attr(kept, "na.action")
  }
  rows
}

# R's names for the columns, and its contrasts, from a model matrix of one row.
code_terms <- function(terms, variables, uses, idle, rows, scope) {
  crossed <- rowSums(uses[, attr(terms, "order") > 1, drop = FALSE]) > 0
  examples <- Map(example_row, variables, idle, crossed, list(rows), list(scope))
  for (variable in variables[vapply(examples, nlevels, 1L) == 1]) {
    refuse(variable$label, " has only one level in the rows that are used. Leave it out.")
  }
  terms <- stats::delete.response(terms)
  attr(terms, "intercept") <- 1L
  frame <- new_table(stats::setNames(examples, vapply(as.list(attr(terms, "variables"))[-1], label_of, "")), 1L)
  x <- stats::model.matrix(terms, structure(frame, terms = terms))
  special <- vapply(variables, `[[`, "", "role") != "covariate"
  contrasts <- lapply(examples, other_contrasts)
  learns <- vapply(variables, function(v) !identical(v$parts[[1]]$call, v$parts[[1]]$expression), TRUE)
  columns <- split(colnames(x)[-1], factor(attr(x, "assign")[-1], seq_len(ncol(uses))))
  list(
    variables = unname(Map(function(variable, example, matrix) {
      described <- list(label = variable$label, role = variable$role, parts = lapply(variable$parts, describe_part))
      c(described, describe_contrasts(matrix, example))
    }, variables[!idle], examples[!idle], contrasts[!idle])),
    terms = lapply(seq_len(ncol(uses)), function(j) {
      inside <- uses[!idle, j] > 0
      list(
        label = colnames(uses)[j], variables = as.array(unname(which(inside)) - 1L),
        full = as.array(unname(uses[!idle, j][inside] > 1)),
        columns = if (!all(special[!idle][inside])) as.list(columns[[j]]) else list()
      )
    }),
    unclear = unlist(columns[colSums(uses[learns | lengths(contrasts) > 0, , drop = FALSE]) > 0], use.names = FALSE)
  )
}

# A variable's first value. A factor has only the levels of the rows in use, as in lm().
example_row <- function(variable, idle, crossed, rows, scope) {
  used <- rows$used
  values <- variable$parts[[1]]$values
  if (variable$role == "strata" && crossed) {
    variable$expression[[1]] <- quote(survival::strata)
    values <- droplevels(eval(variable$expression, scope$data, scope$env)[used])
    return(structure(values[1], contrasts = "contr.treatment"))
  }
  if (idle || variable$role != "covariate") {
    return(0)
  }
  if (!is.null(variable$parts[[1]]$example)) {
    return(variable$parts[[1]]$example)
  }
  if (is.matrix(values)) {
    return(unclass(values)[used[1], , drop = FALSE])
  }
  if (is.character(values)) {
    return(factor(values[used[1]], levels(factor(unique(values[used])))))
  }
  if (is.logical(values)) {
    return(factor(values[used[1]], c(FALSE, TRUE)))
  }
  if (!is.factor(values)) {
    return(0)
  }
  present <- tabulate(if (is.null(rows$sent) && length(used) == length(values)) values else values[used], nlevels(values)) > 0
  if (all(present)) {
    return(values[used[1]])
  }
  if (is.matrix(attr(values, "contrasts"))) {
    refuse(variable$label, " has contrasts for levels that no row has. Use droplevels(), and set them again.")
  }
  example <- factor(values[used[1]], levels(values)[present], exclude = NULL)
  structure(example, contrasts = attr(values, "contrasts"))
}

other_contrasts <- function(example) {
  if (is.factor(example)) {
    matrix <- stats::contrasts(example) + 0
    if (!identical(unname(matrix), diag(nlevels(example))[, -1, drop = FALSE])) matrix
  }
}

describe_contrasts <- function(matrix, example) {
  if (!is.null(matrix)) {
    names <- if (is.null(colnames(matrix))) seq_len(ncol(matrix)) else colnames(matrix)
    list(
      contrasts = unname(matrix), levels = as.list(level_names(example)), names = as.list(as.character(names)),
      polynomial = names[1] == ".L" && identical(c(matrix), c(stats::contr.poly(nrow(matrix))))
    )
  }
}
