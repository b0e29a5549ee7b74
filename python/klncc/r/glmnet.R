# Reading a glmnet, which records its columns' names and nothing of what they hold.

# Each pair names the controls, and then the cases. 1 and 2 are used in both orders.
CLASS_NAMES <- list(
  c("0", "1"), c("-1", "1"), c("false", "true"), c("no", "yes"), c("control", "case"),
  c("controls", "cases")
)

describe_glmnet <- function(fit, lam) {
  need_package("glmnet")
  if (inherits(fit, c("relaxed", "cv.relaxed"))) {
    stop("A relaxed glmnet also depends on gamma. Pass its coef() to klncc.External yourself.")
  }
  if (inherits(fit, "cv.glmnet")) {
    if (is.null(lam)) lam <- "lambda.1se"
    if (is.character(lam)) lam <- fit[[lam]]
    fit <- fit$glmnet.fit
  }
  sign <- if (inherits(fit, "coxnet")) 1 else case_sign(fit)
  # A path that fails keeps the fits before the failure, or else an empty model.
  if (!all(is.finite(fit$lambda)) || is.null(lam) && isTRUE(fit$jerr != 0)) {
    stop("The glmnet did not converge. Refit with a larger lambda or maxit.")
  }
  lam <- choose_lambda(fit$lambda, lam)
  if (lam == 0 && max(fit$dev.ratio) > 0.99) {
    stop("The glmnet separates the cases, so it has no finite fit at lambda = 0. Use a larger one.")
  }
  names <- rownames(fit$beta)
  if (length(unclear <- names[!portable_names(names)])) {
    stop(
      "The glmnet's column '", unclear[1], "' depends on knots, levels or contrasts that it doesn't ",
      "record. Compute its score in R, and pass klncc.External(score=..., covers=...)."
    )
  }
  coef <- stats::coef(fit, s = lam)[, 1]
  if (!inherits(fit, "coxnet")) coef <- coef[-1]
  list(names = names, coef = sign * unname(coef), offset = isTRUE(fit$offset))
}

# glmnet models the second class, and of "case" and "control" that is the controls.
case_sign <- function(fit) {
  if (!inherits(fit, "lognet") && !(is.list(fit$family) && identical(fit$family$link, "logit"))) {
    stop("Only a glmnet of the cox or binomial family has log hazard or odds ratios to lend.")
  }
  classes <- tolower(fit$classnames)
  for (pair in CLASS_NAMES) {
    if (setequal(classes, pair)) {
      return(if (classes[2] == pair[2]) 1 else -1)
    }
  }
  stop(
    "The glmnet does not say which class holds the cases",
    if (length(classes)) paste0(" ('", fit$classnames[1], "' or '", fit$classnames[2], "')"),
    ". Refit with family = \"binomial\", and a y of 1 for a case and 0 for a control."
  )
}

# Names from model.matrix() hold the formula's calls. A name such as "weight(kg)" holds none.
portable_names <- function(names) {
  learners <- c("rcs", "pspline", "nsk", "rank", "cut2", "ntile", "C")
  calls <- regmatches(names, gregexpr("[\\w.]+(\\((?:[^()]++|(?1))*\\))", names, perl = TRUE))
  is_portable <- function(text) {
    call <- tryCatch(str2lang(text), error = function(condition) NULL)
    if (!is.call(call) || !deparse(call[[1]]) %in% c(KNOWN_FUNCTIONS, learners)) {
      return(TRUE)
    }
    tryCatch(read_variable(call, text)$portable, error = function(condition) FALSE)
  }
  ordered_contrast <- grepl("\\.[LQC](:|$)", names)
  !ordered_contrast & vapply(calls, function(texts) all(vapply(texts, is_portable, TRUE)), TRUE)
}

# glmnet itself answers for any lambda, with the nearest end of its path or by interpolation.
choose_lambda <- function(path, lam) {
  span <- paste(signif(range(path), 6), collapse = " to ")
  if (is.null(lam) && length(path) == 1) {
    return(path)
  }
  if (!is.numeric(lam)) stop("The glmnet is a path. Choose a number for lam, from ", span, ".")
  nearest <- path[which.min(abs(path - lam))]
  if (abs(nearest - lam) <= 1e-5 * lam) {
    return(nearest)
  }
  if (lam < min(path) || lam > max(path)) stop("lam is outside the glmnet's path, ", span, ".")
  warning("lam is between two fits of the glmnet, so the coefficients are interpolated.")
  lam
}
