# Installs the R package and its Python side from this clone:
#
#   Rscript r/install.R
#
# With RETICULATE_PYTHON set, that Python is taken to have klncc already.

script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
if (length(script) != 1) stop("Run this file from a shell, as Rscript r/install.R.", call. = FALSE)
package <- dirname(normalizePath(gsub("~+~", " ", script, fixed = TRUE)))

if (file.access(.libPaths()[1], 2) != 0) {
  personal <- path.expand(strsplit(Sys.getenv("R_LIBS_USER"), .Platform$path.sep)[[1]][1])
  dir.create(personal, recursive = TRUE, showWarnings = FALSE)
  .libPaths(c(personal, .libPaths()))
}

# Older releases of reticulate misread the arrays of NumPy 2.
needed <- c(generics = "0.1.0", reticulate = "1.41", survival = "3.2")
lacking <- function() {
  has <- function(name) nzchar(system.file(package = name)) && utils::packageVersion(name) >= needed[[name]]
  Filter(Negate(has), names(needed))
}
if (length(lacking())) {
  repos <- replace(getOption("repos"), getOption("repos") == "@CRAN@", "https://cloud.r-project.org")
  utils::install.packages(lacking(), repos = repos)
}
if (length(names <- lacking())) {
  stop("klncc needs the R packages ", toString(paste(names, ">=", needed[names])), ". Install them first.", call. = FALSE)
}

options(warn = 2) # install.packages() only warns of a failure
utils::install.packages(package, repos = NULL, type = "source")
options(warn = 0)
if (!nzchar(Sys.getenv("RETICULATE_PYTHON"))) klncc::kl_install(dirname(package))

library(klncc)
invisible(kl_clogit(case ~ induced + strata(stratum), datasets::infert))
message("klncc is ready. In R, run library(klncc) and ?kl_clogit.")
