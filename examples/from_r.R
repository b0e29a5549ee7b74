# Fit and tune from an R data frame. Run it with the Python that has klncc:
#
#   RETICULATE_PYTHON=/path/to/python Rscript examples/from_r.R

# Without this, reticulate turns a logical NA into TRUE or FALSE.
options(reticulate.pandas_use_nullable_dtypes = TRUE)
klncc <- reticulate::import("klncc")

model <- klncc$ConditionalLogit$from_formula(
  "case ~ spontaneous + induced + strata(stratum)", datasets::infert
)
# A named list arrives as a dict. A named vector would lose its names.
published <- klncc$External(coef = list(spontaneous = 1.2, induced = 0.4))

own <- model$fit()$tidy()
borrowed <- model$fit(external = published, eta = 1)$tidy()
cv <- model$fit_cv(external = published, eta = c(0, 0.25, 1, 4, Inf), seed = 1)
tuned <- cv$best$tidy(exponentiate = TRUE)

print(own)
print(borrowed)
cat("Cross-validation chose eta =", cv$best$eta, "\n")
print(tuned)
