# Every target sets up what it needs in .venv, and rebuilds klncc if its sources have changed.

PYTHON ?= python3
VENV ?= .venv
KLNCC_WERROR ?= OFF
TARGETS ?= linux-x86_64 linux-aarch64 windows macos

BIN := $(abspath $(VENV))/bin
PIP := "$(BIN)/python" -m pip install --quiet --disable-pip-version-check
CPP_FILES = $(shell find cpp -name '*.cpp' -o -name '*.hpp' -o -name '*.inl')

.PHONY: help install example test check-r sanitize lint format docs figures benchmark benchmark-peers \
    wheels test-platforms clean FORCE

help:
	@echo 'make example          borrow for a nested case-control study of Wilms tumour'
	@echo 'make test             run tests/, and r_validation/ against R (ARGS goes to pytest)'
	@echo 'make check-r          run R CMD check on the R package in r/ (needs micromamba)'
	@echo 'make sanitize         run the core under AddressSanitizer and UBSan (needs LAPACK)'
	@echo 'make lint             check formatting, lints and types; make format fixes what it can'
	@echo 'make docs             build the manual as a site, in build/site'
	@echo 'make figures          draw the figures of docs/plots.md again'
	@echo 'make benchmark-peers  install the tools that klncc is timed against'
	@echo 'make benchmark        time klncc beside them (ARGS=--help lists the options)'
	@echo 'make wheels           build wheels for Linux, Windows and macOS in dist/ (needs micromamba)'
	@echo 'make test-platforms   test the Windows wheel under wine, and the ARM one under qemu'
	@echo '                      (TARGETS=windows picks a system, and TESTS=tests/core some tests)'
	@echo 'make clean            remove the environment and everything built'

install: $(VENV)/klncc.stamp

example: install
	"$(BIN)/python" examples/wilms.py

test: install $(VENV)/test.group $(VENV)/docs.group
	scripts/run_tests.sh "$(BIN)/python" $(ARGS)

check-r: install
	scripts/check_r_package.sh "$(BIN)/python"

sanitize: install $(VENV)/test.group
	scripts/sanitize.sh "$(BIN)/python"

lint: install $(VENV)/lint.group
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	PYTHONPATH=python "$(BIN)/lint-imports" --no-cache
	"$(BIN)/clang-format" --dry-run --Werror $(CPP_FILES)

format: $(VENV)/lint.group
	"$(BIN)/ruff" check --fix-only .
	"$(BIN)/ruff" format .
	"$(BIN)/clang-format" -i $(CPP_FILES)

# mkdocstrings lays out signatures with the ruff that is on the path.
docs: $(VENV)/site.group
	PATH="$(BIN):$$PATH" "$(BIN)/mkdocs" build

figures: install $(VENV)/test.group
	"$(BIN)/python" scripts/draw_figures.py

benchmark: install
	"$(BIN)/python" -m benchmarks.speed $(ARGS)

benchmark-peers:
	PYTHON="$(PYTHON)" scripts/install_peers.sh

wheels:
	for target in $(TARGETS); do scripts/platforms/build_wheel.sh $$target || exit; done

test-platforms:
	ON='$(filter-out macos,$(TARGETS))' TESTS='$(TESTS)' scripts/platforms/test_wheels.sh $(ARGS)

clean:
	rm -rf .venv build

$(VENV)/pip.stamp:
	$(PYTHON) -m venv $(VENV)
	$(PIP) 'pip>=25.1'
	touch $@

$(VENV)/%.group: pyproject.toml $(VENV)/pip.stamp
	$(PIP) --group $*
	touch $@

# Checksums notice a deleted file or a changed option, which modification times would not.
$(VENV)/sources.txt: FORCE $(VENV)/pip.stamp
	@{ echo $(KLNCC_WERROR); find CMakeLists.txt pyproject.toml cmake cpp python -type f \
	    ! -name '*.pyc' ! -name '*.so' -exec cksum {} + | sort; } > $@.new
	@cmp -s $@.new $@ || cp $@.new $@

$(VENV)/klncc.stamp: $(VENV)/sources.txt $(VENV)/build.group
	@echo 'Building klncc. The first time takes a minute or two.'
	PATH="$(BIN):$$PATH" $(PIP) --no-build-isolation -C cmake.define.KLNCC_WERROR=$(KLNCC_WERROR) .
	touch $@
