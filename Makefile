PYTHON ?= python3
BIN := .venv/bin
export JAX_PLATFORMS := cpu
# The demo and the tests start many processes, and each would compile the package anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test bench fuzz lint reference constraints

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Pullwright needs Python 3.11 or newer; set PYTHON=")'
	@echo "Installing Pullwright, JAX and the test tools into .venv. The first time, this takes a few minutes."
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@

demo: .venv/installed
	$(BIN)/pullwright demo $(ARGS)

test: .venv/installed
	PULLWRIGHT_TEST_QUICK=$(if $(ALL),,1) $(BIN)/pytest -n 4 --dist loadgroup $(if $(ALL),,-rfE) $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: .venv/installed
	$(BIN)/python -m tests.support.pages

constraints: .venv/installed
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header --no-annotate \
		pyproject.toml -o constraints.txt

bench: .venv/installed
	benchmarks/server/install
	$(BIN)/python -m benchmarks.server $(ARGS)

fuzz: .venv/installed
	$(BIN)/pytest -n 2 tests/fuzz --hypothesis-profile long $(ARGS)
