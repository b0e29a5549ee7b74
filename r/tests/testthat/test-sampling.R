test_that("a sample is Python's, with R's types and positions", {
  cohort <- transform(nwtco, stage = factor(stage), day = as.Date("2000-01-01") + age)
  sample <- kl_sample_ncc(cohort, "edrel", "rel", controls = 2, match = "stage", seed = 1)
  expected <- in_python("result = klncc.sample_ncc(wilms, time='edrel', event='rel', controls=2, match='stage', seed=1).seqno")
  expect_equal(sample$seqno, expected)
  expect_equal(sample[names(cohort)], cohort[sample$cohort_position, ], ignore_attr = "row.names")
  draw <- function() kl_sample_ncc(cohort, "edrel", "rel", 1, caliper = c(day = 24))
  set.seed(1)
  first <- draw()
  set.seed(1)
  expect_identical(draw(), first)
  expect_lte(max(tapply(first$age, first$set, function(age) diff(range(age)))), 24)
  expect_error(kl_clogit(case ~ . + strata(set), sample), "the dot")
})

test_that("whole risk sets give the cohort's absolute risk", {
  cohort <- transform(people, time = time + seq_along(time) / 1e5)
  sample <- kl_sample_ncc(cohort, "time", "status", controls = "all")
  fit <- suppressWarnings(kl_clogit(case ~ x + strata(set), sample, sampling = list(set.time = "set_time", at.risk = "at_risk")))
  expected <- summary(survfit(coxph(Surv(time, status) ~ x, cohort), data.frame(x = 1)), times = 1)$surv
  expect_close(kl_risk(fit, data.frame(x = 1), 1)$risk, 1 - expected)
})
