# The CPU time of a fit and its summary from R, beside the same from Python in the same process.
#
#   RETICULATE_PYTHON=.venv/bin/python Rscript benchmarks/r_overhead.R
#
# Each side starts from a formula and its own kind of data frame, and ends with the same
# coefficients, errors and tests. The median is the usual call. The mean also counts R's garbage
# collections, and the new memory that R needs because it frees a dropped fit late.

suppressMessages(library(klncc))

PYTHON <- "
def run(kind, formula, data, external, repeats, summarise):
    import time, klncc
    clock = [time.process_time()]
    for _ in range(repeats):
        lender = external and klncc.External(external)
        fit = getattr(klncc, kind).from_formula(formula, data).fit(external=lender)
        if summarise:
            fit.summary()
        clock.append(time.process_time())
    return {'clock': clock, 'coef': fit.coef.tolist()}
"

study <- function(n) {
  set.seed(1)
  x <- matrix(rnorm(n * 8), n, dimnames = list(NULL, paste0("x", 1:8)))
  data.frame(x,
    stage = factor(sample(4, n, TRUE)), set = rep(seq_len(n / 4), each = 4), case = c(1, 0, 0, 0),
    time = rexp(n, exp(x[, 1] / 2)), event = rbinom(n, 1, 0.3), grade = sample(4, n, TRUE)
  )
}

measure <- function(name, data, formula, external = NULL) {
  is_cox <- grepl("^Surv", formula)
  fitter <- if (is_cox) kl_coxph else kl_clogit
  cpu <- reticulate::import("time")$process_time
  in_r <- function(repeats) {
    clock <- cpu()
    for (k in seq_len(repeats)) {
      fit <- fitter(as.formula(formula), data, external = external)
      summary(fit)
      clock <- c(clock, cpu())
    }
    list(clock = clock, coef = unname(coef(fit)))
  }
  python <- reticulate::py_run_string(PYTHON, local = TRUE, convert = FALSE)$run
  frame <- reticulate::r_to_py(data)
  in_python <- function(repeats, summarise = TRUE) {
    kind <- if (is_cox) "CoxModel" else "ConditionalLogit"
    reticulate::py_to_r(python(kind, formula, frame, if (length(external)) as.list(external), repeats, summarise))
  }
  stopifnot(all.equal(in_r(1L)$coef, in_python(1L)$coef))
  repeats <- if (nrow(data) > 1e4 && length(external)) 15L else 40L
  milliseconds <- function(run, ...) {
    gc()
    1000 * diff(run(repeats, ...)$clock)
  }
  r <- milliseconds(in_r)
  py <- milliseconds(in_python)
  data.frame(
    fit = name, rows = nrow(data), R_ms = median(r), Python_ms = median(py), ratio = median(r) / median(py),
    ratio_of_means = mean(r) / mean(py), Python_no_summary_ms = median(milliseconds(in_python, FALSE))
  )
}

# A process for each job, so that none finds the memory that another has claimed.
apart <- function(...) parallel::mccollect(parallel::mcparallel(measure(...)))[[1]]

terms <- paste(c(paste0("x", 1:8), "stage"), collapse = " + ")
cox <- paste("Surv(time, event) ~", terms)
table <- do.call(rbind, lapply(c(248, 200000), function(n) {
  data <- study(n)
  rbind(
    apart("matched sets", data, paste("case ~", terms, "+ strata(set)")),
    apart("Cox", data, cox),
    apart("Cox, with factor() and log()", data, sub("x2", "log(x2 + 9)", sub("stage", "factor(grade)", cox))),
    apart("Cox, with a spline", data, sub("x2", "splines::ns(x2, 3)", cox)),
    apart("Cox, borrowing", data, cox, c(x1 = 0.5, x2 = 0.1, x3 = 0))
  )
}))
print(table, digits = 3, row.names = FALSE, width = 120)
