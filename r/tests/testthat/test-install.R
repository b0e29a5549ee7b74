test_that("the installer says what is missing, before it changes anything", {
  expect_error(kl_install(tempdir()), "not a clone")
  expect_error(kl_install(), "Give source")
  wheel <- tempfile(fileext = ".whl")
  file.create(wheel)
  expect_error(kl_install(wheel, python = ""), "Python 3.10 or later")
})
