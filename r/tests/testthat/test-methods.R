formula <- Surv(time, status) ~ age + factor(sex) + ph.karno + strata(inst > 10)
ours <- kl_coxph(formula, lung)
theirs <- coxph(formula, lung, control = tight)
borrowed <- kl_clogit(infert_formula, infert, external = published)

test_that("an ordinary fit answers as coxph does", {
  expect_close(confint(ours, 2:3, level = 0.9), confint(theirs, 2:3, level = 0.9))
  expect_close(c(nobs(ours), AIC(ours), BIC(ours)), c(nobs(theirs), AIC(theirs), BIC(theirs)))
  expect_close(coef(summary(ours)), coef(summary(theirs)))
  expect_close(summary(ours)$conf.int, summary(theirs)$conf.int[, -2])
  for (type in c("martingale", "score", "schoenfeld", "dfbeta")) {
    expect_close(numbers(residuals(ours, type)), numbers(residuals(theirs, type)))
  }
  expect_close(numbers(kl_zph(ours)[-1]), numbers(cox.zph(theirs)$table))
  expect_same_fit(update(ours, . ~ . - age, subset = age > 50), update(theirs, . ~ . - age, subset = age > 50))
  expect_error(predict(ours, se.fit = TRUE), "se.fit")
})

test_that("absolute risk equals survfit's", {
  fit <- kl_coxph(Surv(time, status) ~ age + sex, lung)
  reference <- coxph(Surv(time, status) ~ age + sex, lung, control = tight)
  new <- data.frame(age = c(50, 70), sex = 1:2)
  expected <- summary(survfit(reference, new, conf.type = "log-log"), times = c(100, 400))
  found <- kl_risk(fit, new, c(100, 400), conf.int = TRUE)
  expect_close(found$risk, 1 - c(expected$surv))
  expect_close(found$conf.low, 1 - c(expected$upper))
  expect_equal(found$row, c(1, 1, 2, 2))
  expect_close(max(kl_basehaz(fit)$hazard), max(basehaz(reference, centered = FALSE)$hazard))
})

test_that("broom's tables agree", {
  skip_if_not_installed("broom")
  expected <- broom::tidy(theirs, conf.int = TRUE, exponentiate = TRUE)
  expect_close(broom::tidy(ours, conf.int = TRUE, exponentiate = TRUE), as.data.frame(expected))
  columns <- c("n", "nevent", "logLik", "AIC", "BIC")
  expect_close(glance(ours)[columns], as.data.frame(broom::glance(theirs)[columns]))
})

test_that("after borrowing, intervals are Python's and nothing pairs coef with vcov", {
  expect_close(numbers(confint(borrowed, level = 0.8)), in_python("result = sets.fit(external=published).conf_int(0.8)"))
  expect_close(tidy(borrowed)$p.value, in_python("result = sets.fit(external=published).tidy()['p.value']"))
  expect_close(numbers(vcov(borrowed, own = TRUE)), in_python("result = sets.fit(external=published).cov"))
  expect_close(unname(coef(borrowed, own = TRUE) / sqrt(diag(vcov(borrowed, own = TRUE)))), tidy(borrowed)$statistic)
  expect_error(vcov(borrowed), "own = TRUE")
  expect_null(tidy(borrowed)[["std.error"]])
  expect_identical(AIC(borrowed), NA_real_)
  exchangeable <- update(borrowed, eta = 1, cov.type = "exchangeable")
  expect_close(confint(exchangeable), confint.default(exchangeable))
})

test_that("car's tests are right", {
  skip_if_not_installed("car")
  test <- function(fit, hypothesis) car::linearHypothesis(fit, hypothesis)$Chisq[2]
  expect_close(test(ours, "age = ph.karno"), test(theirs, "age = ph.karno"))
  expect_close(test(borrowed, "induced = 0"), tidy(borrowed)$statistic[2]^2)
  formula <- Surv(time, status) ~ grade + x * flag
  found <- car::Anova(kl_coxph(formula, people))
  expected <- car::Anova(coxph(formula, people))
  expect_close(found$Chisq, expected$`LR Chisq`)
  expect_identical(row.names(found), row.names(expected))
})

test_that("nested fits are tested as by anova.coxph", {
  small <- Surv(time, status) ~ z
  large <- Surv(time, status) ~ ns(z, 3) + grade
  found <- anova(kl_coxph(small, people), kl_coxph(large, people))
  expect_close(found$Chisq, anova(coxph(small, people), coxph(large, people))$Chisq[2])
  expect_identical(row.names(found), "ns(z, 3) + grade")
})

test_that("mice pools an ordinary fit as a coxph, and refuses a borrowed one", {
  skip_if_not_installed("mice")
  imputed <- mice::mice(lung[c("time", "status", "age", "meal.cal")], m = 3, seed = 1, printFlag = FALSE)
  fits <- with(imputed, kl_coxph(Surv(time, status) ~ age + meal.cal))
  expected <- mice::pool(with(imputed, coxph(Surv(time, status) ~ age + meal.cal)))
  expect_close(mice::pool(fits)$pooled, expected$pooled)
  columns <- c("estimate", "std.error", "df", "p.value")
  expect_close(numbers(tidy(kl_pool(fits))[columns]), numbers(summary(expected)[columns]))
  lent <- with(imputed, kl_coxph(Surv(time, status) ~ age + meal.cal, external = c(age = 0.02), eta = 1))
  expect_error(mice::pool(lent), "kl_pool")
  expect_close(coef(restored(kl_pool(lent))), rowMeans(sapply(lent$analyses, coef)))
  expect_output(print(summary(kl_pool(lent))), "Pr(>|t|)", fixed = TRUE)
})

test_that("contrasts and curves follow the model matrix", {
  twice <- function(x) 2 * x
  formula <- Surv(time, status) ~ grade + ns(z, 2) + twice(x)
  fit <- kl_coxph(formula, people)
  reference <- coxph(formula, people, control = tight)
  rows <- data.frame(grade = ordered(c(4, 2), 1:4), z = c(2, 3), x = c(1, 0))
  difference <- -diff(model.matrix(reference, rows))
  found <- kl_contrast(fit, rows[1, ], rows[2, ])
  expect_close(found$estimate, c(difference %*% coef(reference)))
  expect_close(found$std.error, sqrt(c(difference %*% vcov(reference) %*% t(difference))))
  expect_close(kl_contrast(fit, list(x = 1), list(x = 0))$estimate, 2 * coef(reference)[["twice(x)"]])
  expect_close(kl_curve(fit, "z", 3, values = 2)$estimate, c(difference[4:5] %*% coef(reference)[4:5]))
  expect_close(kl_curve(fit, "grade")$estimate[4], sum((contr.poly(4)[4, ] - contr.poly(4)[1, ]) * coef(reference)[1:3]))
  expect_error(kl_curve(fit, "x"), "kl_contrast")
  expect_error(kl_table(fit), "no rows for 'grade'")
})

test_that("a table has the fit's ratios", {
  table <- kl_table(Crude = ours, labels = c(age = "Age"))
  expect_identical(table$Variable[2], "Age")
  expect_match(table[4, ncol(table)], sprintf("^%.2f ", exp(coef(theirs)[[2]])))
})

test_that("results print and plot", {
  expect_output(print(ours), "factor(sex)2", fixed = TRUE)
  expect_output(print(summary(borrowed)), "se(own)", fixed = TRUE)
  expect_output(print(update(ours, lambda = 5)), "lambda = 5")
  expect_output(print(kl_clogit(case ~ strata(stratum), infert)), "83 sets")
  pdf(NULL)
  on.exit(dev.off())
  expect_silent(plot(borrowed, main = "A title"))
  expect_silent(plot(update(ours, lambda = 5)))
  expect_silent(plot(kl_curve(kl_coxph(Surv(time, status) ~ ns(z, 2) * group, people), "z", by = "group")))
  expect_silent(plot(kl_curve(ours, "sex")))
})
