# The median CPU time of a fit from R, beside the same fit from Python in the same process.
#
#   RETICULATE_PYTHON=.venv/bin/python Rscript benchmarks/r_overhead.R
#
# An R fit holds its summary, so Python's is timed both with one and without. Python's loop runs
# wholly in Python, on a pandas frame that is made beforehand.

library(klncc)

timer <- reticulate::py_run_string(local = TRUE, convert = FALSE, "
def median(kind, formula, data, repeats, summarise, external):
    import statistics, time, klncc
    times = []
    for _ in range(repeats):
        start = time.process_time()
        lender = external and klncc.External(external)
        fit = getattr(klncc, kind).from_formula(formula, data).fit(external=lender)
        if summarise:
            fit.summary()
        times.append(time.process_time() - start)
    return statistics.median(times)
")$median

cpu <- reticulate::import("time")$process_time

study <- function(n) {
  set.seed(1)
  x <- matrix(rnorm(n * 8), n, dimnames = list(NULL, paste0("x", 1:8)))
  data.frame(x,
    stage = factor(sample(4, n, TRUE)), set = rep(seq_len(n / 4), each = 4), case = c(1, 0, 0, 0),
    time = rexp(n, exp(x[, 1] / 2)), event = rbinom(n, 1, 0.3)
  )
}

measure <- function(name, n, formula, external = NULL) {
  data <- study(n)
  repeats <- if (n > 1e4) 15L else 30L
  is_cox <- grepl("^Surv", formula)
  fit <- if (is_cox) kl_coxph else kl_clogit
  r <- median(replicate(repeats, {
    start <- cpu()
    fit(as.formula(formula), data, external = external)
    cpu() - start
  }))
  frame <- reticulate::r_to_py(data)
  python <- vapply(c(FALSE, TRUE), function(summarise) {
    lender <- if (length(external)) as.list(external)
    kind <- if (is_cox) "CoxModel" else "ConditionalLogit"
    reticulate::py_to_r(timer(kind, formula, frame, repeats, summarise, lender))
  }, 1)
  data.frame(
    fit = name, rows = n, R_ms = 1000 * r, Python_ms = 1000 * python[1], with_summary_ms = 1000 * python[2],
    ratio = r / python[1], ratio_with_summary = r / python[2]
  )
}

terms <- paste(c(paste0("x", 1:8), "stage"), collapse = " + ")
sets <- paste("case ~", terms, "+ strata(set)")
cox <- paste("Surv(time, event) ~", terms)
table <- do.call(rbind, lapply(c(248, 200000), function(n) {
  rbind(
    measure("matched sets", n, sets), measure("Cox", n, cox),
    measure("Cox, with a spline", n, sub("x2", "splines::ns(x2, 3)", cox)),
    measure("Cox, borrowing", n, cox, c(x1 = 0.5, x2 = 0.1, x3 = 0))
  )
}))
print(table, digits = 3, row.names = FALSE, width = 120)
