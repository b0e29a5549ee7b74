test_that("cross-validation equals Python's, also with given folds", {
  cv <- kl_cv(infert_formula, infert, external = published, eta = c(0, 1, 4, Inf), repeats = 2, seed = 3)
  call <- "cv = sets.fit_cv(external=published, eta=[0, 1, 4, numpy.inf], repeats=2, seed=3)"
  expect_close(cv$scores$score, in_python(call, "result = cv.scores.score"))
  expect_close(unname(coef(cv, s = "lambda.1se")), in_python(call, "result = cv.best_1se.coef"))
  expect_identical(cv$scores$eta[cv$index[1]], cv$best$eta)
  expect_close(update(cv, folds = cv$folds, repeats = "auto", seed = 9)$scores$score, cv$scores$score)
  expect_close(predict(restored(cv), infert), predict(cv$best))
  expect_output(print(cv), "best.1se")
  pdf(NULL)
  on.exit(dev.off())
  expect_silent(plot(cv))
})

test_that("penalties take R's names, and a factor is one group", {
  formula <- Surv(time, status) ~ x + grade + word + ns(z, 2)
  path <- kl_path(formula, people, lambda = "auto", penalty.groups = "terms", penalty.factor = c(`ns(z, 2)` = 0))
  active <- coef(path) != 0
  expect_true(all(active[c("ns(z, 2)1", "ns(z, 2)2"), ]))
  expect_setequal(colSums(active[c("grade.L", "grade.Q", "grade.C"), ]), c(0, 3))
  expect_close(coef(kl_point(path, 30)), coef(path)[, 30])
  expect_identical(tidy(path)$lambda[9], path$grid$lambda[2])
  fit <- kl_coxph(formula, people, lambda = 1e3, penalty.factor = c(grade.Q = 0))
  expect_named(which(coef(fit) != 0), "grade.Q")
  by_place <- kl_coxph(formula, people, lambda = 1e3, penalty.factor = c(1, 1, 0, 1, 1, 1, 1, 1))
  expect_close(coef(by_place), coef(fit))
  expect_error(confint(fit), "penalised")
})

test_that("comparisons, checks and stability equal Python's", {
  found <- kl_compare(infert_formula, infert, external = published, eta = c(0, 1), folds = 3)
  expect_close(tidy(found)$deviance, in_python("result = sets.compare(external=published, eta=[0, 1], folds=3).deviance"))
  expect_output(print(found), "internal")
  check <- kl_check_external(infert_formula, infert, published)
  score <- with(infert, 1.5 * spontaneous + induced)
  expect_close(check$slope, coef(clogit(case ~ score + strata(stratum), infert))[[1]])
  expect_output(print(check), "Calibration slope")
  stable <- kl_stability(Surv(edrel, rel) ~ stage + age + histol + instit, later, pairs = 5)
  expect_close(
    stable$probability,
    in_python("result = cox('Surv(edrel, rel) ~ stage + age + histol + instit', later).select_stable(pairs=5).probability")
  )
})

test_that("a scan equals a coxph for each marker", {
  markers <- c("ph.karno", "meal.cal")
  expected <- sapply(markers, function(m) coef(coxph(Surv(time, status) ~ age + lung[[m]], lung, subset = sex == 1))[[2]])
  integers <- `storage.mode<-`(as.matrix(lung[markers]), "integer")
  for (given in list(markers, lung[markers], integers)) {
    found <- kl_scan(Surv(time, status) ~ age, lung, given, subset = sex == 1)
    expect_close(setNames(found$estimate, found$marker), expected, 1e-6)
  }
})

test_that("several tasks equal Python's, and with no penalty their own coxph", {
  formula <- Surv(edrel, rel) ~ factor(stage) + ns(age, 2)
  tasks <- list(a = earlier, b = later)
  python <- "f = 'Surv(edrel, rel) ~ C(stage) + ns(age, 2)'; tasks = klncc.MultiTask({'a': cox(f, earlier), 'b': cox(f, later)})"
  fits <- kl_multitask(formula, tasks, lambda = 0.005)
  expect_close(numbers(coef(fits)), in_python(python, "result = tasks.fit(lam=0.005).coef"))
  expect_close(predict(restored(fits)$b, later), predict(fits$b))
  tuned <- kl_multitask(formula, tasks, lambda = c(0.05, 0.001), folds = 3, repeats = 1)
  expect_close(tidy(tuned)$estimate, in_python(python, "result = tasks.fit_cv(lam=[0.05, 0.001], folds=3, repeats=1).best.coef"))
  expect_close(coef(kl_multitask(formula, tasks, lambda = 0))[, "a"], coef(coxph(formula, earlier)), 1e-5)
  expect_error(kl_multitask(formula, later), "list of data frames")
})
