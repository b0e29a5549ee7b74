test_that("terms are coded and named as in coxph", {
  limit <- 2.5
  breaks <- c(0, 2, 3.3, Inf)
  twice <- function(x) 2 * x
  outside <- people$x^2
  sides <- c(
    ~ x + count + flag + word + group, ~ factor(site) * x, ~ x:group + flag:word, ~ group / x, ~ z:x + x,
    ~ ns(z, 3) + poly(x, 2) + scale(count), ~ bs(z, df = 4):flag, ~ poly(x, 1) + log(z), ~ grade + x,
    ~ grade * x, ~ grade / x, ~ ordered(site) + C(group, sum), ~ I(z > limit) + cut(z, breaks) + outside,
    ~ twice(x) + cbind(z, count), ~ x + offset(log(z)) + offset(twice(w)), ~ x + cluster(family),
    ~ x + strata(site, flag), ~ x:strata(site) + z, ~ x * strata(word), ~ group:strata(flag) + x,
    ~ x + strata(site, shortlabel = TRUE), ~ relevel(group, "low") + ifelse(x > 0, "up", "down") - 1,
    ~ interaction(flag, site) + cut(x, 3), ~ (x + z + flag)^2, ~ factor(site * 1e5)
  )
  for (side in sides) {
    formula <- as.formula(call("~", quote(Surv(time, status)), side[[2]]))
    fits <- suppressWarnings(expect_like_coxph(formula, people), classes = "klncc_data_warning")
    expected <- drop(fits$theirs$x %*% replace(coef(fits$theirs), is.na(coef(fits$theirs)), 0))
    offset <- model.offset(model.frame(fits$theirs))
    expected <- expected + if (is.null(offset)) 0 else offset
    expect_close(predict(fits$ours), expected)
    expect_close(predict(fits$ours, cbind(people, outside)[5:9, ]), expected[5:9])
  }
})

test_that("the session's contrasts are used", {
  before <- options(contrasts = c("contr.sum", "contr.helmert"))
  on.exit(options(before))
  expect_like_coxph(Surv(time, status) ~ word + flag + grade, people)
})

test_that("missing values of every type drop their rows", {
  gaps <- transform(people, day = as.Date("2020-01-01") + sample(300))
  columns <- c("time", "status", "x", "count", "flag", "word", "group", "grade", "site", "day", "w", "family")
  for (k in seq_along(columns)) gaps[c(k, 100 + k), columns[k]] <- NA
  formula <- Surv(time, status) ~ ns(x, 2) + count + flag + word + group + grade + day + strata(site)
  fits <- expect_like_coxph(formula, gaps, weights = w, cluster = family, na.action = na.exclude)
  expect_close(residuals(fits$ours), residuals(fits$theirs))
  expect_equal(weights(fits$ours), unname(weights(fits$theirs)))
  expect_identical(is.na(predict(fits$ours)), is.na(predict(fits$theirs)))
  expect_equal(unname(which(is.na(predict(fits$ours, gaps[1:9, ])))), 3:8)
  expect_error(kl_coxph(formula, gaps, na.action = na.fail), "missing values")
  expect_error(kl_coxph(formula, gaps, na.action = na.pass), "must drop")
  expect_like_coxph(Surv(time, status) ~ . - count, gaps[c("time", "status", "x", "count")])
  suppressWarnings(expect_like_coxph(Surv(time, status) ~ log(x + 1), people))
})

test_that("knots are learned before the subset is taken", {
  formula <- Surv(time, status) ~ ns(z, 3) + scale(x) + cut(w, quantile(w, 0:3 / 3), include.lowest = TRUE)
  fits <- expect_like_coxph(formula, people, subset = site != 2)
  expect_close(predict(fits$ours, people), predict(fits$theirs, people, reference = "zero"))
  expect_like_coxph(formula, people, subset = c(1:200, 1:50))
  expect_like_coxph(formula, people, subset = -(1:20))
})

test_that("on many rows, terms that R only probes equal coxph's", {
  many <- people[rep(1:300, 18), ]
  many <- transform(many, z = replace(z + runif(5400), 7, NA), x = x + rnorm(5400), count = replace(count, 9, NA))
  many$tied <- pmax(many$x, 0.3) # R moves the knots that fall on the boundary, and klncc refuses them
  sides <- c(~ ns(z, 3) + factor(site) + scale(x), ~ bs(z, df = 4):flag + poly(x, 2) + ordered(site), ~ x + factor(count, levels = 4:1))
  for (side in sides) {
    formula <- update(side, Surv(time, status) ~ .)
    for (fits in list(expect_like_coxph(formula, many), expect_like_coxph(formula, many, subset = w > 1))) {
      expect_close(predict(fits$ours, many[1:20, ]), predict(fits$theirs, many[1:20, ], reference = "zero"))
    }
  }
  sent <- kl_coxph(Surv(time, status) ~ ns(z, 3), many)$inputs$handle$arguments
  expect_lt(nrow(sent$variables[[1]]$parts[[1]]$values), 1000)
  if (getRversion() >= "4.3") suppressWarnings(expect_like_coxph(Surv(time, status) ~ ns(tied, 3), many))
  scale <- function(x) x / length(x)
  expect_like_coxph(Surv(time, status) ~ scale(x), many)
})

test_that("a change to the data does not reach an earlier fit", {
  data <- transform(people, x = x + 0)
  fit <- kl_coxph(Surv(time, status) ~ x, data)
  data$x[] <- 0
  expect_close(kl_curve(fit, "x"), kl_curve(kl_coxph(Surv(time, status) ~ x, people), "x"))
})

test_that("a level that no row has is dropped", {
  formula <- Surv(time, status) ~ group + grade
  kept <- droplevels(subset(people, group != "high" & grade != 2))
  expect_same_fit(kl_coxph(formula, people, subset = group != "high" & grade != 2), coxph(formula, kept))
})

test_that("outcomes are coded as by Surv", {
  expect_like_coxph(Surv(time, status) ~ age + sex, lung, ties = "breslow")
  expect_like_coxph(Surv(time / 365, event = status == 2) ~ age, lung)
  expect_like_coxph(Surv(start, stop, event) ~ age + transplant, heart)
  outcome <- with(lung, Surv(time, status))
  expect_like_coxph(outcome ~ lung$age)
  odd <- setNames(people[c("time", "status", "x", "word")], c("t 1", "d`", "x; stop()", "a\"b"))
  expect_like_coxph(Surv(`t 1`, `d\``) ~ `x; stop()` + `a"b`, odd)
})

test_that("drop1 equals coxph's", {
  fits <- expect_like_coxph(Surv(time, status) ~ x + group, people)
  expect_close(drop1(fits$ours, test = "Chisq")[-1, ], drop1(fits$theirs, test = "Chisq")[-1, ])
})

test_that("matched sets equal clogit", {
  expect_same_fit(kl_clogit(infert_formula, infert), clogit(infert_formula, infert))
  merged <- transform(infert, set = stratum %/% 2, outcome = case + 1)
  formula <- outcome ~ factor(spontaneous) + induced + offset(age / 50) + strata(set)
  for (method in c("exact", "efron", "approximate")) {
    expect_same_fit(kl_clogit(formula, merged, method = method), clogit(formula, merged, method = method))
  }
})

test_that("what klncc cannot fit is refused in R's words", {
  refused <- function(call, message) expect_error(call, message, class = "klncc_error")
  refused(kl_coxph(Surv(time, status) ~ pspline(x), people), "no pspline")
  refused(kl_coxph(Surv(time, factor(site)) ~ x, people), "one kind of event")
  refused(kl_clogit(Surv(time, status) ~ x, people), "needs kl_coxph")
  refused(kl_clogit(case ~ induced, infert), "strata")
  refused(kl_coxph(Surv(time, status) ~ x + log(time), people), "exit time")
  refused(kl_coxph(Surv(time, status) ~ x, people, robust = TRUE), "no argument 'robust'")
  refused(kl_coxph(Surv(time, status) ~ x, people, ties = "exact"), "^ties must be one of")
  refused(kl_coxph(Surv(time, status) ~ x, people, subset = x > 9), "^subset chooses no row")
  refused(kl_coxph(Surv(time, status) ~ word, people, subset = word == "a"), "^word has only one level")
  refused(kl_coxph(Surv(time, status) ~ x + z, transform(people, z = NA)), "NA in every row: z")
  refused(kl_clogit(infert_formula, infert, weights = case + 1), "^weights must be the same")
  refused(kl_coxph(Surv(time, status) ~ x, people, lambda = -1), "^lambda must")
  refused(kl_coxph(Surv(time, status) ~ x, people, lambda = 1, firth = TRUE), "firth=TRUE.*no lambda")
  refused(kl_coxph(Surv(time, status) ~ word, transform(people, word = sub("a", "", word))), "blank label")
  expect_warning(kl_clogit(case ~ induced + age + strata(stratum), infert), "age", class = "klncc_data_warning")
  expect_warning(kl_clogit(case ~ y + strata(stratum), transform(infert, y = case)), class = "klncc_convergence_warning")
})

test_that("a term that looks at other rows is not computed for new data", {
  fit <- kl_coxph(Surv(time, status) ~ rank(x), people)
  expect_error(predict(fit, people[1:3, ]), "more than each row's own")
  shift <- function(x) x + 1
  fit <- kl_coxph(Surv(time, status) ~ shift(x), people)
  shift <- function(x) x + 2
  expect_error(predict(fit, people), "more than each row's own")
  expect_error(predict(kl_coxph(Surv(time, status) ~ grade, people), data.frame(grade = "7")), "never saw")
})
