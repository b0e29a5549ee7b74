test_that("validation equals Python's", {
  base <- kl_coxph(Surv(edrel, rel) ~ ordered(stage) + age, earlier)
  models <- list(base = base, own = kl_coxph(Surv(edrel, rel) ~ factor(stage) + histol, later))
  found <- kl_validate(models, later, 1095, time = "edrel", event = "rel", folds = 3)
  expected <- in_python(
    "models = {'base': cox('Surv(edrel, rel) ~ C(stage) + age', earlier).fit()}",
    "models['own'] = cox('Surv(edrel, rel) ~ C(stage) + histol', later).fit()",
    "found = klncc.validate(models, later, 1095, time='edrel', event='rel', folds=3)",
    "result = found.table[['auc', 'brier', 'auc_lower']]"
  )
  expect_close(numbers(tidy(found)[c("auc", "brier", "auc.lower")]), expected)
  expect_identical(found$table$refitted, c(FALSE, TRUE))
  expect_output(print(found), "AUC")
  pdf(NULL)
  on.exit(dev.off())
  for (which in c("calibration", "roc", "net.benefit")) expect_silent(plot(found, which))
})

test_that("risks allow for a late start and a competing event", {
  twice <- function(x) 2 * x
  fit <- kl_coxph(Surv(edrel, rel) ~ age, earlier)
  rows <- later[1:2, ]
  rival <- kl_coxph(Surv(edrel, 1 - rel) ~ twice(stage), earlier)
  expected <- in_python(
    "fit = cox('Surv(edrel, rel) ~ age', earlier).fit()", "rival = cox('Surv(edrel, 1 - rel) ~ stage', earlier).fit()",
    "result = fit.predict_risk(later[:2], 3000, start=[100, 200], competing=rival)"
  )
  expect_close(kl_risk(fit, rows, 3000, start = c(100, 200), competing = rival)$risk, expected)
  none <- data.frame(start = 0, stop = 1e4, rate = 0)
  survival <- 1 - kl_risk(fit, rows[1, ], c(100, 3000))$risk
  expect_close(kl_risk(fit, rows[1, ], 3000, start = 100, competing = none)$risk, 1 - survival[2] / survival[1])
})
