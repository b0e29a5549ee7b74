"""Standard errors, tests, residuals and absolute risk, from a study and its coefficients."""
