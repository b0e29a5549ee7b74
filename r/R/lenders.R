#' A model to borrow from
#'
#' Describes a lender for the argument `external`. You need it only to give a covariance or a score,
#' or to choose `absent`, `method` or `s`: `external` also takes `model` by itself.
#'
#' A fitted model is the safest lender. Its own knots, contrasts and reference levels are applied to
#' your rows, so they may differ from yours. The names of a vector, a table or a glmnet say nothing
#' of those, so a name such as `ns(age, 3)1` or `stage.L` is refused.
#'
#' The lender must not have seen your study's people. klncc looks for them in a `coxph`, `clogit` or
#' klncc fit, and then refuses to tune or judge it. It cannot look in any other lender.
#'
#' @param model A `coxph`, `clogit`, `glmnet`, `cv.glmnet` or klncc fit; a named vector of log
#'   ratios; or a data frame of published ratios. That has the columns `term` and `ratio` (or `OR`
#'   or `HR`), and optionally `lower` and `upper`. Give a reference level the ratio 1.
#' @param cov The covariance matrix of a named vector.
#' @param score In place of `model`: a risk score on the log scale for each row of your data, or
#'   the name of the column that holds it.
#' @param covers With `score`: the terms or variables that it is built on, or `"all"`.
#' @param absent How to treat the terms that the lender lacks. `"adjust"` reads it as a reduced
#'   model, and `"zero"` pulls them towards no effect. `"auto"` adjusts, except for the penalised
#'   columns of a fit with few events.
#' @param method `"kl"` pulls the fit's probabilities towards the lender's. `"l2"` and
#'   `"mahalanobis"` pull its coefficients.
#' @param s The penalty at which to read a glmnet, as in [glmnet::coef.glmnet()].
#' @param level The confidence level of a table's limits.
#' @return An object for the argument `external`.
#' @examples
#' paper <- data.frame(
#'   term = c("spontaneous", "induced"), OR = c(5, 3), lower = c(3, 1.8), upper = c(8.3, 5)
#' )
#' kl_clogit(case ~ spontaneous + induced + strata(stratum), infert,
#'   external = kl_external(paper, method = "mahalanobis"), eta = 1
#' )
#' @export
kl_external <- function(model = NULL, cov = NULL, score = NULL, covers = NULL,
                        absent = c("auto", "adjust", "zero"), method = c("kl", "l2", "mahalanobis"),
                        s = NULL, level = 0.95) {
  if (inherits(model, "klncc_cv")) model <- model$best
  if (is.null(model) == is.null(score)) refuse("Give a lender either model or score, and not both.")
  if (!is.null(cov) && !is.numeric(model)) refuse("cov goes with a named vector of coefficients.")
  if (!is.null(covers) && is.null(score)) refuse("covers goes with score.")
  if (!is.null(s) && !inherits(model, c("glmnet", "cv.glmnet"))) refuse("s goes with a glmnet.")
  how <- list(absent = one_of(absent), method = one_of(method))
  lender <- list(model = model, cov = cov, score = score, covers = covers, how = how, s = s, level = level)
  structure(lender, class = "klncc_external")
}

#' Other data sets to borrow from
#'
#' Describes the argument `sources`, which also takes a data frame, a fit or a list of those by
#' itself. The data sets share your coefficients, and keep their own sets or strata.
#'
#' A data frame is read with your formula, `weights`, `cluster` and `id`, less the terms whose
#' variables it lacks. For another design or formula, give a klncc fit: its data and formula are
#' used. Knots and reference levels are taken from your own data.
#'
#' @param ... Data frames or klncc fits.
#' @param weighting `"share"` weighs each likelihood by its share of the rows. With `"pooled"`,
#'   `tau = 0` is the ordinary stratified likelihood.
#' @inheritParams kl_external
#' @param deviation Lets each source's coefficients differ from yours, at this multiple of `lambda`.
#' @return An object for the argument `sources`.
#' @examples
#' earlier <- subset(nwtco, study == 3)
#' kl_coxph(Surv(edrel, rel) ~ age + factor(histol), nwtco,
#'   subset = study == 4, sources = kl_sources(earlier, weighting = "pooled"), tau = 0.5
#' )
#' @export
kl_sources <- function(..., weighting = c("share", "pooled"), absent = c("auto", "adjust", "zero"),
                       deviation = NULL) {
  how <- list(weighting = one_of(weighting), absent = one_of(absent), deviation = deviation)
  structure(list(data = unname(list(...)), how = keywords(how)), class = "klncc_sources")
}

is_plain_list <- function(x) is.list(x) && !is.object(x)

is_named_list <- function(x) is_plain_list(x) && length(x) && length(setdiff(names(x), "")) == length(x)

# A list of lenders, which has names if there are several.
as_lenders <- function(external) {
  if (is_plain_list(external) && all(vapply(external, function(x) is.numeric(x) && is.null(names(x)), TRUE))) {
    external <- unlist(external)
  }
  if (is.null(external)) {
    return(list())
  }
  if (!is_plain_list(external)) {
    external <- list(external)
  } else if (length(external) && !is_named_list(external)) {
    refuse("Give each of several external models its own name, as in list(a = first, b = second).")
  }
  lapply(external, function(x) if (inherits(x, "klncc_external")) x else kl_external(x))
}

# The variables that the lenders read, where those are known before the data is.
lender_variables <- function(lenders) {
  unlist(lapply(lenders, function(lender) {
    fit <- lender$model
    if (inherits(fit, "coxph")) all.vars(fit$terms) else if (inherits(fit, "klncc")) fit$inputs$reads
  }))
}

# The R code that reads R's fits comes with the Python package, which uses it from rpy2 too.
read_fit <- function(name, ...) {
  backend()
  if (is.null(session$readers)) {
    readers <- new.env(parent = baseenv())
    for (file in list.files(session$r_code, "\\.R$", full.names = TRUE)) {
      eval(parse(file, encoding = "UTF-8", keep.source = FALSE), readers)
    }
    session$readers <- readers
  }
  respelled <- function(condition) {
    ask("respell", text = gsub("(^|for )lam\\b", "\\1s", conditionMessage(condition)))
  }
  withCallingHandlers(
    tryCatch(session$readers[[name]](...), error = function(condition) refuse(respelled(condition))),
    warning = function(condition) {
      warning(warningCondition(respelled(condition), class = "klncc_warning"))
      invokeRestart("muffleWarning")
    }
  )
}

# As rpy2 gives a value to Python: text as a list, and numbers as an array.
as_vectors <- function(x) {
  if (is.list(x)) lapply(x, as_vectors) else if (is.character(x)) as.list(unname(x)) else if (!is.null(x)) as.array(as.vector(x))
}

lend <- function(lender, model) {
  fit <- lender$model
  unclear <- as.list(model$unclear)
  if (inherits(fit, "klncc")) {
    computed <- if (length(fit$inputs$computed)) {
      reads <- unique(unlist(lapply(fit$inputs$computed, `[[`, "reads")))
      computed_columns(fit$inputs, used_rows(model, reads))
    }
    remote("from_fit", model = model$handle, fit = fit$handle, computed = new_table(as.list(computed)), how = lender$how)
  } else if (inherits(fit, c("glmnet", "cv.glmnet"))) {
    found <- as_vectors(read_fit("describe_model", fit, lender$s))
    remote("from_glmnet", model = model$handle, unclear = unclear, found = found, how = lender$how)
  } else if (is.list(fit) && !is.data.frame(fit)) {
    lend_coxph(fit, model, lender$how)
  } else {
    given <- keywords(c(lent_values(lender, model), lender$how))
    remote("from_values", model = model$handle, unclear = unclear, given = given)
  }
}

lend_coxph <- function(fit, model, how) {
  found <- read_fit("describe_model", fit, NULL)
  needed <- unique(unlist(lapply(found$terms, `[[`, "variables")))
  data <- used_rows(model, union(needed, found$other_variables))
  if (length(absent <- setdiff(needed, names(data)))) {
    refuse("The external model needs the column ", absent[1], ", which the data lacks.")
  }
  data[] <- lapply(data, function(x) if (is.character(x)) factor(x) else x)
  view <- as_vectors(read_fit("view_of", fit, data))
  remote("from_coxph", model = model$handle, found = as_vectors(found), view = view, how = how)
}

lent_values <- function(lender, model) {
  x <- lender$model
  if (is.null(x)) {
    score <- if (is.character(lender$score)) lender$score else as.array(as.double(on_sent_rows(lender$score, model)))
    return(list(score = score, covers = unname(lender$covers)))
  }
  if (is.data.frame(x)) {
    return(list(ratios = read_ratios(x), level = lender$level))
  }
  if (!is.numeric(x) || is.null(names(x)) || anyDuplicated(names(x))) {
    refuse(
      "external must be a coxph, clogit, glmnet or klncc fit, a data frame of ratios, or a vector ",
      "of log ratios with a different name for each. See ?kl_external."
    )
  }
  cov <- if (!is.null(lender$cov)) as.matrix(lender$cov)
  if (!is.null(rownames(cov))) {
    if (!all(names(x) %in% rownames(cov))) refuse("cov must have a row named after each coefficient.")
    places <- match(names(x), rownames(cov))
    cov <- cov[places, places, drop = FALSE]
  }
  list(coef = as.list(x + 0), cov = cov)
}

read_ratios <- function(table) {
  headings <- tolower(names(table))
  pick <- function(...) if (any(found <- headings %in% c(...))) table[[which(found)[1]]]
  terms <- if (is.null(pick("term")) && .row_names_info(table) > 0) row.names(table) else pick("term")
  ratios <- pick("ratio", "or", "hr", "rr")
  if (is.null(terms) || is.null(ratios)) {
    refuse(
      "A table of ratios needs the columns term and ratio (or OR or HR), and may have lower and ",
      "upper. A column named estimate could hold ratios or their logs, so rename it."
    )
  }
  limits <- list(lower = pick("lower", "conf.low"), upper = pick("upper", "conf.high"))
  new_table(keywords(c(list(term = as.character(terms), ratio = ratios), limits)))
}

read_sources <- function(sources, model, columns, options) {
  if (!inherits(sources, "klncc_sources")) {
    sources <- do.call(kl_sources, if (is_plain_list(sources)) unname(sources) else list(sources))
  }
  models <- lapply(sources$data, function(source) {
    if (is.data.frame(source) && !is.null(model$terms)) {
      source <- read_source(source, model, columns, options)
    } else if (inherits(source, "klncc") && !is.null(source$inputs$handle)) {
      source <- source$inputs
    } else {
      refuse("Each source must be a klncc fit that has its data or, beside a data frame, another.")
    }
    require_same_meaning(model, source, "the data sets")
    source
  })
  list(models = models, argument = c(list(models = lapply(models, `[[`, "handle")), sources$how))
}

read_source <- function(data, model, columns, options) {
  terms <- model$terms
  known <- names(data)[!vapply(data, function(x) all(is.na(x)), TRUE)]
  lacking <- setdiff(names(model$raw), known)
  lacks <- function(expression) any(all.vars(expression) %in% lacking)
  variables <- as.list(attr(terms, "variables"))[-1]
  special <- vapply(variables, function_of, "") %in% c("strata", "cluster", "offset")
  for (expression in Filter(lacks, c(variables[1], variables[special], columns))) {
    refuse("A source lacks a variable of ", label_of(expression), ". Add it, or give the source as a klncc fit.")
  }
  formula <- stats::formula(terms)
  uses <- attr(terms, "factors") > 0
  kept <- which(colSums(uses[vapply(variables, lacks, TRUE), , drop = FALSE]) == 0)
  products <- lapply(kept, function(j) Reduce(function(a, b) call(":", a, b), variables[uses[, j]]))
  formula[[3]] <- Reduce(function(a, b) call("+", a, b), c(products, variables[attr(terms, "offset")]), 1)
  read_formula(formula, data, model$matched, columns, options = options[intersect(names(options), "ties")])
}
