# Time every function of the R package, on a small and a large input.
#
#   RETICULATE_PYTHON=.venv/bin/python Rscript benchmarks/r_features.R [PATTERN]
#
# "in R" is the share of the time that is spent outside Python's calls, which is what R users pay
# on top of benchmarks/features.py.

suppressMessages({
  library(klncc)
  library(survival)
})

SIZES <- list(small = c(rows = 600, columns = 6), large = c(rows = 60000, columns = 30))

# One table serves as matched sets and as a cohort.
study <- function(rows, columns, seed) {
  set.seed(seed)
  x <- matrix(rnorm(rows * columns), rows, dimnames = list(NULL, paste0("x", seq_len(columns))))
  time <- rexp(rows, exp(x[, 1] / 2))
  set <- rep(seq_len(rows / 4), each = 4)
  data.frame(x,
    stage = factor(sample(4, rows, TRUE)), set, case = as.integer(time == ave(time, set, FUN = min)),
    time, event = rbinom(rows, 1, 0.1), id = seq_len(rows), subcohort = runif(rows) < 0.2
  )
}

inputs <- function(rows, columns) {
  data <- study(rows, columns, 1)
  other <- study(rows, columns, 2)
  terms <- c(paste0("x", seq_len(columns)), "stage")
  matched <- reformulate(c(terms, "strata(set)"), "case")
  cohort <- reformulate(terms, quote(Surv(time, event)))
  cox <- kl_coxph(cohort, data)
  people <- subset(data, select = -c(set, case))
  cheap <- people[c("id", "time", "event", "subcohort", terms[-1])]
  list(
    data = data, other = other, matched = matched, cohort = cohort, cox = cox, people = people,
    cheap = cheap,
    covariates = reformulate(terms), fit = kl_clogit(matched, data),
    smaller = kl_coxph(update(cohort, . ~ . - x1), data), survival = coxph(cohort, other),
    published = c(x1 = 0.5, x2 = 0.1, x3 = 0),
    sample = kl_sample_ncc(people, "time", "event", controls = 2, id = "id", seed = 1),
    markers = matrix(rnorm(rows * 500), rows, dimnames = list(NULL, paste0("m", 1:500))),
    wide = reformulate(c(paste0("m", 1:500), "strata(set)"), "case"),
    file = tempfile(fileext = ".json")
  )
}

FEATURES <- alist(
  "kl_clogit" = kl_clogit(matched, data),
  "kl_coxph" = kl_coxph(cohort, data),
  "weights and clusters" = kl_coxph(cohort, data, weights = 1 + set %% 2, cluster = set),
  "text labels" = kl_clogit(matched, transform(data, set = paste0("s", set))),
  "Firth" = kl_clogit(matched, data, firth = TRUE),
  "a typed lender" = kl_clogit(matched, data, external = published),
  "a coxph lender" = kl_coxph(cohort, data, external = survival),
  "a source" = kl_clogit(matched, data, sources = kl_sources(other), tau = 0.5),
  "kl_check_external" = kl_check_external(matched, data, published),
  "kl_path" = kl_path(matched, data, lambda = "auto"),
  "kl_path, 500 columns" = kl_path(wide, cbind(data, markers), lambda = "auto"),
  "kl_cv" = kl_cv(matched, data, lambda = "auto", repeats = 1),
  "kl_compare" = kl_compare(matched, data, external = published, folds = 3),
  "kl_multitask" = kl_multitask(matched, list(a = data, b = other), lambda = 0.001),
  "kl_stability" = kl_stability(matched, data, pairs = 10),
  "kl_scan" = kl_scan(matched, data, markers),
  "kl_scan, score tests" = kl_scan(matched, data, markers, test = "score"),
  "kl_sample_ncc" = kl_sample_ncc(people, "time", "event", controls = 2, seed = 1),
  "kl_ncc" = kl_clogit(covariates, kl_ncc(cheap, sample, "time", "event", id = "id")),
  "kl_case_cohort" = kl_coxph(covariates, kl_case_cohort(
    cheap, subset(data, subcohort | event == 1), "time", "event", "subcohort", id = "id"
  )),
  "predict" = predict(cox, other),
  "kl_risk" = kl_risk(cox, other, c(0.5, 1)),
  "kl_risk, intervals" = kl_risk(cox, other, c(0.5, 1), conf.int = TRUE),
  "kl_basehaz" = kl_basehaz(cox),
  "kl_validate" = kl_validate(list(full = cox, smaller = smaller), other, 1, "time", "event"),
  "anova" = anova(cox),
  "anova of two" = anova(smaller, cox),
  "kl_zph" = kl_zph(cox),
  "residuals" = residuals(cox, "dfbeta"),
  "profile intervals" = confint(fit, method = "profile"),
  "tidy" = tidy(fit, conf.int = TRUE),
  "kl_contrast" = kl_contrast(cox, data.frame(stage = c("3", "4")), data.frame(stage = "2")),
  "kl_curve" = kl_curve(cox, "x1"),
  "kl_table" = kl_table(Smaller = smaller, Full = cox),
  "kl_pool" = kl_pool(list(cox, kl_coxph(cohort, transform(data, x1 = x1 + x2 / 9)))),
  "kl_save and kl_load" = {
    kl_save(cox, file)
    kl_load(file)
  }
)

# Milliseconds for one call, and the percentage of the profiler's samples that are outside Python.
measure <- function(call, input) {
  run <- function() suppressWarnings(eval(call, input, globalenv()))
  run()
  Rprof(profile <- tempfile(), interval = 0.01)
  calls <- 0
  began <- Sys.time()
  while ((seconds <- as.numeric(Sys.time() - began, units = "secs")) < 1) {
    run()
    calls <- calls + 1
  }
  Rprof(NULL)
  in_python <- grepl('^"py_call_impl"', readLines(profile)[-1])
  c(ms = 1000 * seconds / calls, "in R, %" = 100 * mean(!in_python))
}

chosen <- FEATURES[grepl(c(commandArgs(TRUE), "")[1], names(FEATURES))]
columns <- lapply(SIZES, function(size) {
  t(vapply(chosen, measure, numeric(2), input = do.call(inputs, as.list(size))))
})
print(round(do.call(data.frame, c(columns, check.names = FALSE))), width = 120)
