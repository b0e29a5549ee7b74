# The peers in R, at their defaults: Rscript run.R TOOL
# protocol.py describes the jobs. Each tool prepares its data and returns the call to time.

suppressPackageStartupMessages(library(survival))
least_seconds <- 0.5

read_data <- function(folder) {
  files <- list.files(folder, full.names = TRUE)
  data <- lapply(files, function(file) readBin(file, "double", file.size(file) / 8))
  names(data) <- basename(files)
  rows <- length(data$event)
  data$X <- if (is.null(data$X_rows)) matrix(data$X, nrow = rows, byrow = TRUE) else
    Matrix::sparseMatrix(i = data$X_rows, p = data$X_starts, x = data$X, index1 = FALSE,
                         dims = c(rows, length(data$X_starts) - 1))
  colnames(data$X) <- paste0("x", seq_len(ncol(data$X)) - 1)
  data$strata <- as.integer(data$strata)
  data$stratified <- any(data$strata > 0)
  data$pairs <- is.null(data$time) && all(tabulate(data$strata + 1) == 2)
  # A matched set is a stratum whose cases leave at time 1 and its controls at time 2.
  if (is.null(data$time)) data$time <- 2 - data$event
  data
}

response <- function(data) {
  if (is.null(data$entry)) Surv(data$time, data$event) else Surv(data$entry, data$time, data$event)
}

as_frame <- function(data) {
  data.frame(data$X, data[intersect(c("entry", "time", "event", "strata"), names(data))])
}

as_formula <- function(left, data) {
  reformulate(c(colnames(data$X), if (data$stratified) "strata(strata)"), str2lang(left))
}

estimates <- function(fit) list(coef = fit$coefficients, se = sqrt(diag(fit$var)))

time_glmnet <- function(data) {
  if (packageVersion("glmnet") < "5") stop("glmnet 5 is needed: before it, strata ran in R code")
  loadNamespace("glmnet")
  if (data$pairs) return(time_glmnet_on_differences(data))
  function() {
    y <- if (data$stratified) glmnet::stratifySurv(response(data), data$strata) else response(data)
    fit <- glmnet::glmnet(data$X, y, family = "cox", alpha = data$alpha, lambda = data$lam,
                          cox.ties = "efron")
    list(coef = as.matrix(fit$beta), lam = fit$lambda)
  }
}

# Pairs are a logistic model of their differences, which has half as many rows to average over.
time_glmnet_on_differences <- function(data) {
  rows <- matrix(order(data$strata), nrow = 2)
  X <- data$X[rows[1, ], , drop = FALSE] - data$X[rows[2, ], , drop = FALSE]
  y <- data$event[rows[1, ]]
  function() {
    fit <- glmnet::glmnet(X, y, family = "binomial", alpha = data$alpha, lambda = 2 * data$lam,
                          intercept = FALSE, standardize = FALSE)
    list(coef = as.matrix(fit$beta), lam = fit$lambda / 2)
  }
}

# coxph.fit cannot borrow, so one plain fit stands for each eta of a grid.
time_coxph_fit <- function(data) {
  fitter <- if (is.null(data$entry)) coxph.fit else agreg.fit
  strata <- if (data$stratified) data$strata
  function() {
    for (eta in data$eta) {
      fit <- fitter(data$X, response(data), strata, offset = NULL, init = NULL,
                    control = coxph.control(), weights = NULL, method = "efron", rownames = NULL,
                    resid = FALSE)
    }
    estimates(fit)
  }
}

# Each marker's fit starts from the null fit. With missing values a likelihood-ratio test would need
# a second fit, which R is spared.
time_coxph_fit_loop <- function(data) {
  markers <- matrix(data$markers, nrow = length(data$event), byrow = TRUE)
  y <- unclass(response(data))
  strata <- if (data$stratified) data$strata
  control <- coxph.control()
  fit <- function(X, y, strata, init) {
    coxph.fit(X, y, strata, offset = NULL, init = init, control = control, weights = NULL,
              method = "efron", rownames = NULL, resid = FALSE)
  }
  function() {
    init <- c(fit(data$X, y, strata, NULL)$coefficients, 0)
    X <- cbind(data$X, 0)
    for (j in seq_len(ncol(markers))) {
      X[, ncol(X)] <- marker <- markers[, j]
      if (anyNA(marker)) {
        rows <- which(!is.na(marker))
        fit(X[rows, ], y[rows, ], strata[rows], init)
      } else {
        fit(X, y, strata, init)
      }
    }
    list()
  }
}

time_coxph <- function(data) {
  frame <- as_frame(data)
  left <- if (is.null(data$entry)) "Surv(time, event)" else "Surv(entry, time, event)"
  formula <- as_formula(left, data)
  function() estimates(coxph(formula, frame))
}

time_clogit <- function(data) {
  frame <- as_frame(data)
  formula <- as_formula("event", data)
  function() estimates(clogit(formula, frame))
}

time_ccwc <- function(data) {
  cohort <- as_frame(data)
  if (is.null(cohort$entry)) cohort$entry <- 0
  loadNamespace("Epi")
  function() {
    ncc <- Epi::ccwc(entry, time, event, controls = 4, include = x0, data = cohort, silent = TRUE)
    list(sampled = nrow(ncc))
  }
}

tools <- list(
  glmnet = list(package = "glmnet", prepare = time_glmnet),
  coxph.fit = list(package = "survival", prepare = time_coxph_fit),
  "coxph.fit loop" = list(package = "survival", prepare = time_coxph_fit_loop),
  coxph = list(package = "survival", prepare = time_coxph),
  clogit = list(package = "survival", prepare = time_clogit),
  ccwc = list(package = "Epi", prepare = time_ccwc)
)

serve <- function(tool, runs, folder) {
  timed <- tools[[tool]]$prepare(read_data(file.path(folder, "in")))
  seconds <- numeric()
  cpu <- function() sum(proc.time()[c("user.self", "sys.self")])
  cpu_began <- cpu()
  while (length(seconds) < as.integer(runs) || sum(seconds) < least_seconds) {
    start <- Sys.time()
    result <- timed()
    seconds <- c(seconds, as.numeric(Sys.time() - start, units = "secs"))
  }
  result$seconds <- seconds
  result$cpu <- (cpu() - cpu_began) / length(seconds)
  dir.create(file.path(folder, "out"))
  for (name in names(result)) writeBin(as.double(result[[name]]), file.path(folder, "out", name))
  package <- tools[[tool]]$package
  cat(package, format(packageVersion(package)), file = file.path(folder, "version"))
}

jobs <- file("stdin", "r")
while (length(line <- readLines(jobs, 1))) {
  words <- strsplit(line, " ")[[1]]
  serve(commandArgs(trailingOnly = TRUE), words[2], paste(words[-(1:3)], collapse = " "))
  invisible(gc())
  cat("\ndone\n")
  flush(stdout())
}
