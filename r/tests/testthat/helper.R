library(splines)

earlier <- subset(nwtco, study == 3)
later <- subset(nwtco, study == 4)
infert_formula <- case ~ spontaneous + induced + strata(stratum)
published <- c(spontaneous = 1.5, induced = 1)
tight <- coxph.control(eps = 1e-11, iter.max = 50)

people <- local({
  set.seed(1)
  n <- 300
  data.frame(
    time = round(rexp(n), 2) + 0.01, status = rbinom(n, 1, 0.7), x = rnorm(n), z = runif(n, 1, 5),
    count = rpois(n, 3), flag = runif(n) > 0.5, word = sample(c("b", "C", "a"), n, TRUE),
    group = factor(sample(3, n, TRUE), 3:1, c("high", "mid", "low")), site = sample(3, n, TRUE),
    grade = ordered(sample(4, n, TRUE)), family = rep(1:100, 3), w = runif(n, 0.5, 2)
  )
})

expect_close <- function(actual, expected, tolerance = 1e-7) {
  expect_equal(actual, expected, tolerance = tolerance)
}

expect_same_fit <- function(ours, theirs) {
  expect_close(coef(ours), coef(theirs))
  expect_close(vcov(ours), vcov(theirs))
  expect_close(logLik(ours), logLik(theirs))
}

# The same call to kl_coxph() and to coxph().
expect_like_coxph <- function(...) {
  call <- match.call()
  call[[1]] <- quote(kl_coxph)
  ours <- eval(call, parent.frame())
  call[[1]] <- quote(coxph)
  call[c("control", "model", "x")] <- list(tight, TRUE, TRUE)
  theirs <- eval(call, parent.frame())
  expect_same_fit(ours, theirs)
  invisible(list(ours = ours, theirs = theirs))
}

# Runs Python's own public calls on its own copies of the data, and returns `result` as numbers.
in_python <- function(...) {
  klncc:::backend()
  setup <- c(
    "import klncc, numpy", "wilms = klncc.datasets.load_wilms()", "infert = klncc.datasets.load_infert()",
    "earlier, later = wilms[wilms.study == 3], wilms[wilms.study == 4]",
    "sets = klncc.ConditionalLogit.from_formula('case ~ spontaneous + induced + strata(stratum)', infert)",
    "published = klncc.External({'spontaneous': 1.5, 'induced': 1})",
    "cox = klncc.CoxModel.from_formula"
  )
  code <- c(setup, ..., "result = numpy.array(result, dtype=float).ravel('F')")
  as.vector(reticulate::py_run_string(paste(code, collapse = "\n"), local = TRUE)$result)
}

numbers <- function(x) as.vector(as.matrix(x))

restored <- function(x) unserialize(serialize(x, NULL))
