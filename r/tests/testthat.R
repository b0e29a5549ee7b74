library(testthat)
library(klncc)

test_check("klncc")
