# Each target makes the virtual environment that it needs, with the versions in constraints.txt.
PYTHON ?= python3

.PHONY: demo test check bench docs

demo: .venv-demo/installed
	.venv-demo/bin/truegate run examples/faq/suite.yaml

# The tests start hundreds of processes, which then need not compile the source.
test: .venv/installed
	.venv/bin/python -m compileall -q src
	.venv/bin/pytest -n 4 --dist worksteal

check: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/mypy --platform win32 --cache-dir .mypy_cache/win32
	.venv/bin/lint-imports

bench: .venv-bench/installed
	.venv-bench/bin/python -m bench

docs: .venv/installed
	.venv/bin/python -m tests.reference > docs/cli.md
	.venv/bin/python -m tests.suite_keys > docs/keys.md

.venv/installed: EXTRAS = [test,check]
.venv-bench/installed: EXTRAS = [bench]

%/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $*
	$*/bin/pip install --quiet --constraint constraints.txt --editable ".$(EXTRAS)"
	touch $@
