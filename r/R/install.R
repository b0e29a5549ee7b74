HOW_TO_INSTALL <- paste(
  "Run klncc::kl_install(source), where source is the folder or the git URL of klncc. Or set",
  "RETICULATE_PYTHON to a Python that has klncc, and restart R."
)

own_environment <- function() file.path(tools::R_user_dir("klncc", "data"), "python")

python_in <- function(folder) {
  file.path(folder, if (.Platform$OS.type == "windows") "Scripts/python.exe" else "bin/python")
}

import_backend <- function() {
  # Otherwise reticulate would download a Python of its own, which has no klncc.
  if (!nzchar(Sys.getenv("RETICULATE_USE_MANAGED_VENV"))) {
    Sys.setenv(RETICULATE_USE_MANAGED_VENV = "no")
    on.exit(Sys.unsetenv("RETICULATE_USE_MANAGED_VENV"))
  }
  load <- function() {
    own <- python_in(own_environment())
    if (file.exists(own) && !nzchar(Sys.getenv("RETICULATE_PYTHON")) && !reticulate::py_available()) {
      reticulate::use_python(own, required = TRUE)
    }
    reticulate::import("klncc._from_r.calls")
  }
  tryCatch(load(), error = function(condition) {
    python <- if (reticulate::py_available()) reticulate::py_exe() else "Python"
    cause <- strsplit(conditionMessage(condition), "\n")[[1]][1]
    refuse("R cannot load klncc's Python side from ", python, " (", cause, "). ", HOW_TO_INSTALL)
  })
}

pythons_on_path <- function() {
  names <- if (.Platform$OS.type == "windows") "python.exe" else c("python3", "python")
  c(t(outer(strsplit(Sys.getenv("PATH"), .Platform$path.sep)[[1]], names, file.path)))
}

# Asked before the build, which takes minutes. reticulate needs the shared library.
is_usable <- function(python) {
  before <- Sys.getenv("RETICULATE_PYTHON", NA)
  on.exit(if (is.na(before)) Sys.unsetenv("RETICULATE_PYTHON") else Sys.setenv(RETICULATE_PYTHON = before))
  Sys.setenv(RETICULATE_PYTHON = Sys.which(python))
  found <- if (nzchar(Sys.which(python))) tryCatch(reticulate::py_discover_config(), error = function(...) NULL)
  length(found$libpython) > 0 && found$version >= "3.10"
}

#' Install the Python side
#'
#' Makes a Python environment for klncc alone, in `tools::R_user_dir("klncc")`, and installs the
#' Python package there. Later R sessions find it by themselves. Building from source needs a C++
#' compiler, and takes a few minutes.
#'
#' To use a Python that already has klncc, set the environment variable `RETICULATE_PYTHON` to it
#' instead. An R session can use only one Python, so do that too if other packages need their own.
#'
#' @param source The folder of a clone of klncc, its git URL, or a wheel.
#' @param python Python 3.10 or later, built with its shared library. By default, the first such
#'   on the `PATH`.
#' @return The path of the new environment's Python, invisibly.
#' @examples
#' \dontrun{
#' kl_install("~/klncc")
#' }
#' @export
kl_install <- function(source, python = NULL) {
  if (missing(source) || !is.character(source) || length(source) != 1) {
    refuse("Give source: the folder of a clone of klncc, its git URL, or a wheel.")
  }
  if (grepl("^(git\\+)?(https?|ssh|git|file)://", source)) {
    source <- paste0("git+", sub("^git\\+", "", source))
  } else if (file.exists(file.path(source, "pyproject.toml")) || utils::file_test("-f", source)) {
    source <- normalizePath(source)
  } else {
    refuse("'", source, "' is not a clone of klncc, a wheel, or a URL such as https://host/klncc.git.")
  }
  step <- function(program, arguments, failure) {
    if (suppressWarnings(system2(program, shQuote(arguments))) != 0) refuse(failure)
  }
  python <- Find(is_usable, if (is.null(python)) pythons_on_path() else python)
  if (is.null(python)) {
    refuse(
      "klncc needs Python 3.10 or later, with its shared library, and found none. Install it (the ",
      "library is python3-dev on Debian and Ubuntu, and libpython in conda), or give its path as python."
    )
  }
  folder <- own_environment()
  step(
    python, c("-m", "venv", "--clear", folder),
    "Python cannot make an environment. On Debian and Ubuntu, install python3-venv."
  )
  step(
    python_in(folder), c("-m", "pip", "install", "--disable-pip-version-check", source),
    "pip could not install klncc; its reason is above. Building needs a C++ compiler and Python's headers."
  )
  message("klncc's Python side is in ", folder, ".", if (reticulate::py_available()) " Restart R to use it.")
  invisible(python_in(folder))
}
