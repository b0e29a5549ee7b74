cohort <- subset(later, select = -histol)
sample <- kl_sample_ncc(later, "edrel", "rel", controls = 1, seed = 1)
design <- kl_ncc(cohort, sample, "edrel", "rel")
python_design <- c(
  "sample = klncc.sample_ncc(later, time='edrel', event='rel', controls=1, seed=1)",
  "design = klncc.NestedCaseControl(later.drop(columns='histol'), sample, time='edrel', event='rel')"
)
both <- "result = numpy.r_[fit.coef, fit.se]"
estimates <- function(fit) unname(c(coef(fit), sqrt(diag(vcov(fit)))))

test_that("a nested design equals Python's, matched and weighted", {
  limit <- 40
  formula <- ~ factor(stage) + I(age > limit) + histol
  model <- "design.model('C(stage) + I(age > 40) + histol', 'C(instit)', method='%s')"
  fit <- kl_clogit(formula, design, surrogates = ~ factor(instit))
  expect_close(estimates(fit), in_python(python_design, sprintf(paste0("fit = ", model, ".fit()"), "matched"), both))
  expect_named(coef(fit), colnames(model.matrix(formula, later))[-1])
  weighted <- kl_coxph(formula, restored(design), surrogates = ~ factor(instit))
  expect_close(estimates(weighted), in_python(python_design, sprintf(paste0("fit = ", model, ".fit()"), "weighted"), both))
  expect_close(coef(update(weighted, Surv(edrel, rel) ~ .)), coef(weighted))
  expect_named(coef(update(fit, ~ . - histol)), names(coef(fit))[1:4])
  expect_setequal(design$inclusion$cohort_position, sample$cohort_position)
  expect_error(kl_clogit(case ~ age, design), "left side")
  expect_error(kl_clogit(~age, design, subset = age > 1), "no subset")
})

test_that("a design borrows from a coxph of other people only", {
  formula <- Surv(edrel, rel) ~ factor(stage) + age
  fit <- kl_clogit(~ factor(stage) + age + histol, design, external = coxph(formula, earlier, control = tight))
  expected <- in_python(
    python_design, "lender = cox('Surv(edrel, rel) ~ C(stage) + age', earlier).fit()",
    "result = design.model('C(stage) + age + histol').fit(external=lender).coef"
  )
  expect_close(unname(coef(fit)), expected, 1e-6)
  expect_error(update(fit, external = coxph(formula, later)), "independent of the target")
})

test_that("a case-cohort design equals Python's", {
  measured <- subset(later, in.subcohort | rel == 1)
  design <- kl_case_cohort(cohort, measured, "edrel", "rel", "in.subcohort", id = "seqno")
  expected <- in_python(
    "measured = later[later['in.subcohort'] | (later.rel == 1)]",
    "design = klncc.CaseCohort(later.drop(columns='histol'), measured, time='edrel', event='rel', subcohort='in.subcohort', id='seqno')",
    "fit = design.model('age + histol').fit()", both
  )
  expect_close(estimates(kl_coxph(~ age + histol, design)), expected)
  expect_error(kl_clogit(~age, design), "kl_coxph")
  expect_output(print(design), "cohort of 2171")
})

test_that("id keeps a person's rows together", {
  cv <- kl_cv(Surv(start, stop, event) ~ age + surgery, heart, id = id, lambda = c(1, 0.1), repeats = 1)
  expect_true(all(tapply(cv$folds, heart$id, function(folds) length(unique(folds))) == 1))
})
