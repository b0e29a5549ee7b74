target <- Surv(edrel, rel) ~ factor(stage) + age + factor(histol)
python_target <- "model = cox('Surv(edrel, rel) ~ C(stage) + age + C(histol)', later)"

test_that("a coxph, a klncc fit and a named vector lend as Python's fit does", {
  formula <- Surv(edrel, rel) ~ factor(stage) + age
  lender <- coxph(formula, earlier, control = tight)
  expected <- in_python(
    python_target, "fit = model.fit(external=cox('Surv(edrel, rel) ~ C(stage) + age', earlier).fit())",
    "result = numpy.r_[fit.coef, fit.conf_int().to_numpy().ravel('F'), fit.agreement.discordant]"
  )
  for (external in list(lender, kl_coxph(formula, earlier), kl_external(coef(lender), vcov(lender)[4:1, 4:1]))) {
    fit <- kl_coxph(target, later, external = external)
    expect_close(unname(c(coef(fit), confint(fit), fit$agreement$discordant)), expected, 1e-6)
    expect_named(fit$agreement$discordant, c("factor(stage)", "age"))
  }
})

test_that("a lender's own knots, contrasts and reference levels are used", {
  twice <- function(x) 2 * x
  sides <- c(~ ordered(stage) + ns(age, 3), ~ relevel(factor(stage), "3") + poly(age, 2), ~ factor(stage, levels = 4:1) + scale(age))
  for (theirs in sides) {
    formula <- update(theirs, Surv(edrel, rel) ~ .)
    lender <- coxph(formula, nwtco, subset = study == 3, control = tight)
    score <- predict(lender, later, reference = "zero")
    for (ours in c(~ factor(stage) + ns(age, 3), ~ ordered(stage) + twice(age))) {
      ours <- update(ours, Surv(edrel, rel) ~ . + histol)
      expected <- kl_coxph(ours, later, external = kl_external(score = score, covers = attr(terms(ours), "term.labels")[1:2]), eta = 2)
      for (external in list(lender, kl_coxph(formula, nwtco, subset = study == 3))) {
        expect_close(coef(kl_coxph(ours, later, external = external, eta = 2)), coef(expected), 1e-6)
      }
    }
  }
})

test_that("an infinite weight gives the lender's predictions, whatever the coding", {
  twice <- function(x) 2 * x
  lender <- kl_coxph(Surv(edrel, rel) ~ ordered(stage) + twice(age), earlier)
  fit <- kl_coxph(Surv(edrel, rel) ~ relevel(factor(stage), "2") + age, later, external = lender, eta = Inf)
  expect_lt(sd(predict(fit) - predict(lender, later)), 1e-7)
})

test_that("names that do not say what they mean are refused", {
  for (formula in c(Surv(edrel, rel) ~ ns(age, 2), Surv(edrel, rel) ~ ordered(stage), Surv(edrel, rel) ~ scale(age))) {
    expect_error(kl_coxph(formula, later, external = coef(coxph(formula, earlier))), "depends on this data's")
  }
  expect_error(kl_coxph(target, later, external = c(1, 2)), "different name")
  expect_error(kl_coxph(target, later, external = c(agee = 1)), "agee")
  expect_error(kl_coxph(target, later, external = lm(age ~ stage, earlier)), "not a lm")
  expect_error(kl_coxph(target, later, external = data.frame(term = "age", estimate = 1)), "rename it")
})

test_that("tables of ratios, scores and several lenders equal Python's", {
  paper <- data.frame(term = c("spontaneous", "induced"), OR = c(5, 3), lower = c(3, 2), upper = c(8, 5))
  expect_close(
    unname(coef(kl_clogit(infert_formula, infert, external = kl_external(paper, method = "mahalanobis"), eta = 1))),
    in_python(
      "paper = klncc.External.from_ratios({'spontaneous': (5, 3, 8), 'induced': (3, 2, 5)}, method='mahalanobis')",
      "result = sets.fit(external=paper, eta=1).coef"
    )
  )
  expect_close(
    unname(coef(kl_clogit(infert_formula, infert, external = list(a = published, b = c(induced = 0.2)), eta = c(b = 1, a = 2)))),
    in_python("result = sets.fit(external={'a': published, 'b': klncc.External({'induced': 0.2})}, eta={'a': 2, 'b': 1}).coef")
  )
  score <- with(infert, 1.5 * spontaneous + induced)
  expect_close(
    coef(kl_clogit(infert_formula, infert, subset = stratum > 10, external = kl_external(score = score, covers = "all"), eta = 1)),
    coef(kl_clogit(infert_formula, infert, subset = stratum > 10, external = published, eta = 1))
  )
})

test_that("a glmnet lends its coefficients", {
  skip_if_not_installed("glmnet")
  x <- model.matrix(~ factor(stage) + age, earlier)[, -1]
  path <- glmnet::glmnet(x, earlier$rel, family = "binomial")
  s <- path$lambda[20]
  expect_close(
    coef(kl_coxph(target, later, external = kl_external(path, s = s), eta = 1)),
    coef(kl_coxph(target, later, external = coef(path, s = s)[-1, 1], eta = 1))
  )
  expect_error(kl_coxph(target, later, external = path), "number for s")
})

test_that("a lender that has seen the target's people is not tuned or judged", {
  formula <- Surv(edrel, rel) ~ factor(stage) + age
  sample <- kl_sample_ncc(later, "edrel", "rel", controls = 2, seed = 1)
  shifted <- coxph(update(formula, ~ . + offset(instit)), later)
  lenders <- list(coxph(formula, nwtco), shifted, coxph(formula, later, y = FALSE, model = TRUE), kl_coxph(formula, nwtco), restored(kl_coxph(formula, later)))
  for (lender in lenders) {
    expect_error(suppressWarnings(kl_coxph(target, later, external = lender)), "independent of the target")
    expect_error(suppressWarnings(kl_cv(case ~ age + histol + strata(set), sample, external = lender)), "^kl_cv needs a lender")
  }
  expect_error(kl_check_external(infert_formula, infert, clogit(infert_formula, infert)), "independent")
  expect_s3_class(kl_clogit(case ~ age + histol + strata(set), sample, external = coxph(formula, earlier)), "klncc")
})

test_that("pooled sources at tau = 0 are a stratified coxph", {
  pooled <- function(source) kl_sources(source, weighting = "pooled")
  formula <- Surv(edrel, rel) ~ ordered(stage) + age * factor(histol)
  expected <- coef(coxph(update(formula, ~ . + strata(study)), nwtco, control = tight))
  expect_close(coef(kl_coxph(formula, later, sources = pooled(earlier), tau = 0)), expected)
  fewer <- subset(earlier, stage != 2)
  expect_close(
    coef(kl_coxph(formula, later, sources = pooled(fewer), tau = 0)),
    coef(coxph(update(formula, ~ . + strata(study)), rbind(later, fewer), control = tight))
  )
  expect_close(coef(kl_coxph(formula, later, sources = pooled(kl_coxph(formula, earlier)), tau = 0)), expected)
  expect_close(
    unname(coef(kl_coxph(Surv(edrel, rel) ~ ns(age, 2) + histol, later, sources = earlier[c("edrel", "rel", "age")], tau = 0.5))),
    in_python(
      "source = cox('Surv(edrel, rel) ~ ns(age, 2)', earlier)",
      "result = cox('Surv(edrel, rel) ~ ns(age, 2) + histol', later).fit(sources=[source], tau=0.5).coef"
    )
  )
  expect_error(kl_coxph(Surv(edrel, rel) ~ nsk(age, 2), later, sources = earlier, tau = 0.5), "different things")
})
