file <- tempfile(fileext = ".json")
python_file <- paste0("file = ", encodeString(file, quote = "'"))

test_that("a fit answers after saveRDS", {
  twice <- function(x) 2 * x
  formula <- Surv(edrel, rel) ~ ordered(stage) + twice(age)
  fit <- kl_coxph(formula, later, external = coxph(Surv(edrel, rel) ~ stage + age, earlier))
  again <- restored(fit)
  expect_true(reticulate::py_is_null_xptr(again$handle$object))
  expect_identical(capture.output(summary(again)), capture.output(summary(fit)))
  expect_close(kl_risk(again, earlier[1:3, ], 500), kl_risk(fit, earlier[1:3, ], 500))
  changed <- restored(fit)
  changed$handle$coefficients <- changed$handle$coefficients + 1
  expect_error(predict(changed), "other coefficients")
})

test_that("Python predicts from R's file as coxph does", {
  limit <- 30.5
  formula <- Surv(edrel, rel) ~ ns(age, 3) + relevel(factor(stage), "2") * I(age > limit) + offset(log(histol))
  kl_save(kl_coxph(formula, nwtco, subset = study == 3), file)
  reference <- coxph(formula, nwtco, subset = study == 3, control = tight)
  expected <- unname(drop(model.matrix(reference, later) %*% coef(reference))) + log(later$histol)
  expect_close(in_python(python_file, "result = klncc.load(file).predict(later)"), expected)
})

test_that("R predicts from Python's file, which may then go", {
  expected <- in_python(
    python_file, "fit = cox('Surv(edrel, rel) ~ ns(age, 2) + factor(stage) + strata(histol)', earlier).fit()",
    "fit.save(file, baseline=True)", "result = fit.predict_risk(later, 500)"
  )
  fit <- restored(kl_load(file))
  unlink(file)
  expect_close(kl_risk(fit, later, 500)$risk, expected)
  reference <- coxph(Surv(edrel, rel) ~ ns(age, 2) + factor(stage) + strata(histol), earlier)
  expect_same_fit(fit, reference)
  borrow <- function(lender) coef(kl_coxph(Surv(edrel, rel) ~ ordered(stage) + age, later, external = lender, eta = 1))
  expect_close(borrow(fit), borrow(reference), 1e-6)
})

test_that("ordered factors and other contrasts pass to Python and back", {
  data <- transform(nwtco, arm = factor(seqno %% 3))
  contrasts(data$arm) <- contr.treatment(3, base = 2)
  for (side in c(~ ordered(stage) * age, ~ arm + ordered(stage))) {
    formula <- update(side, Surv(edrel, rel) ~ .)
    reference <- coxph(formula, data, control = tight, x = TRUE)
    kl_save(kl_coxph(formula, data), file)
    expected <- unname(drop(reference$x %*% coef(reference)))
    expect_close(in_python(python_file, "result = klncc.load(file).predict(wilms.assign(arm=wilms.seqno % 3))"), expected)
    loaded <- kl_load(file)
    expect_close(unname(coef(loaded)), unname(coef(reference)))
    expect_named(coef(loaded), sub("ordered", "factor", names(coef(reference))))
    expect_close(unname(predict(loaded, data)), expected)
  }
  lender <- coxph(Surv(edrel, rel) ~ ordered(stage) + age, earlier, control = tight)
  kl_save(kl_coxph(formula(lender), earlier), file)
  expect_close(
    in_python(python_file, "result = cox('Surv(edrel, rel) ~ C(stage) + age', later).fit(external=klncc.load(file), eta=1).coef"),
    unname(coef(kl_coxph(Surv(edrel, rel) ~ factor(stage) + age, later, external = lender, eta = 1))), 1e-6
  )
})

test_that("a file that Python could not predict from is not written", {
  twice <- function(x) 2 * x
  for (formula in c(Surv(time, status) ~ twice(x), Surv(time, status) ~ x + offset(twice(z)))) {
    expect_error(kl_save(kl_coxph(formula, people), file), "Only R can compute")
  }
  writeLines("{", file)
  expect_error(kl_load(file), basename(file), class = "klncc_error")
})
