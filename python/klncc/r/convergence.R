# R warns of a fit that has no finite optimum, but keeps neither the warning nor the data.

require_finite_estimate <- function(fit) {
  control <- fit_control(fit)
  if (control$iter.max == 0) {
    return() # The coefficients were given by init=.
  }
  if (length(infinite <- infinite_coefficients(fit, control$eps))) {
    stop(
      "The R model's coefficient of ", infinite[1], " seems to be infinite, as when a group has ",
      "no events. Leave that term out or merge its levels, and refit. If you know that it is ",
      "finite, pass the coefficients to klncc.External yourself."
    )
  }
  # Each of survival's fitting routines counts its iterations in its own way.
  ran_out <- if (is.null(fit$info)) {
    fit$iter == control$iter.max + (fit$method %in% c("efron", "breslow"))
  } else {
    fit$info[["convergence"]] > 0
  }
  if (ran_out) {
    stop(
      "The R model ran out of iterations. Refit with a larger iter.max or, if a coefficient keeps ",
      "growing, without that term."
    )
  }
}

fit_control <- function(fit) {
  control <- list(iter.max = 20, eps = 1e-9)
  value <- function(expression) {
    env <- list2env(list(coxph.control = list), parent = formula_environment(fit))
    tryCatch(suppressWarnings(eval(expression, env)), error = function(condition) NULL)
  }
  given <- as.list(if (is.null(fit$call$control)) fit$call else value(fit$call$control))
  setting <- names(control)[pmatch(names(given), names(control))]
  for (k in which(!is.na(setting))) {
    if (is.numeric(number <- value(given[[k]]))) control[[setting[k]]] <- number
  }
  control
}

# Under separation each Newton step moves the separated rows' linear predictor by about 1, until
# the log-likelihood gains less than eps × itself. The information left is about that gain, so the
# Wald z is tiny although the rows have moved far. Neither sign depends on a column's units.
infinite_coefficients <- function(fit, eps) {
  far <- 10 # a hazard ratio of 22,000
  furthest <- 40 # above the move, about 25, at which the gain falls below the default eps
  coef <- fit$coefficients
  predictor <- sort(fit$linear.predictors - if (is.null(fit$offset)) 0 else fit$offset)
  jumped <- any(diff(predictor) > far)
  crept <- fit$iter >= far && sum(diff(predictor)) > far
  variance <- diag(as.matrix(if (is.null(fit$naive.var)) fit$var else fit$naive.var))
  gain <- eps * max(abs(fit$loglik[2]), 20) # A tiny study is held to the bound of a small one.
  flat <- coef^2 / variance < furthest^2 * gain
  # R gives an indicator the mean 0. A small coefficient of one cannot have moved any row far.
  small <- fit$means == 0 & abs(coef) < far / 2
  # A step so long that no information is left shows as NA.
  names(coef)[ifelse(is.na(coef), jumped, (jumped || crept) & flat & !small)]
}
