PYTHON = python3
FOLDER = samples/documents
QUESTION = How much revenue did Harbourlight make in 2023, and why did it change?

# Passed in the environment and unexpanded, so that a question may hold quotes and dollar signs.
override FOLDER := $(value FOLDER)
override QUESTION := $(value QUESTION)
export FOLDER QUESTION

# Containers often set this, and then each process spends seconds compiling the libraries again.
unexport PYTHONDONTWRITEBYTECODE

# More processes than a small machine has cores, because many tests only wait for a timeout to pass.
JOBS = 4

BIN = .venv/bin
comma = ,
# uv is far quicker than pip, but only pip reads a mirror's address from pip's configuration.
install = $(BIN)/uv pip install --quiet --python $(BIN)/python -c constraints.txt -e '$(1)' \
	|| $(BIN)/python -m pip install -c constraints.txt -e '$(1)'

.PHONY: run services test test-full lint types pytest constraints

run: .venv/installed
	@$(MAKE) --no-print-directory -s -j2 services .venv/compiled
	@$(BIN)/retinue run report -i folder="$$FOLDER" -i question="$$QUESTION"
	@printf '%s\n' '' 'Three things to try:' '' \
		'  Ask where the figures of this report came from, or add one of them to trace it:' \
		'    $(BIN)/retinue why last' '' \
		'  Kill a run in mid-flight, and go on. No finished call is made again:' \
		'    $(BIN)/retinue run report & sleep 8; kill -9 $$!; $(BIN)/retinue wait last --serve' '' \
		'  See every task and call in the console:' \
		'    $(BIN)/retinue console' >&2

services:
	@$(BIN)/retinue up --with-model >/dev/null

# Python compiles a library at its first import. This does that while the services are being fetched.
.venv/compiled: .venv/installed
	@$(BIN)/python -c 'import retinue.worker.worker, retinue.agents.pydantic_ai.existing, \
		retinue.agents.pydantic_ai.local_model, retinue.cli.follow, openai.resources.chat, onnxruntime, pypdf'
	@touch $@

# All but the tests that are marked slow: the real model, installs, soaks and scale.
test: SELECT = -m 'not slow'
test test-full: lint
	@$(MAKE) --no-print-directory -j2 types pytest SELECT="$(SELECT)"

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python tests/console/biome.py
	$(BIN)/lint-imports

types: .venv/installed-dev
	$(BIN)/mypy

pytest: .venv/installed-dev
	$(BIN)/python tests/console/chromium.py
	$(BIN)/pytest -n $(JOBS) $(SELECT)

# Pins what pyproject.toml has gained. To upgrade a package, delete its line first.
constraints: | $(BIN)/uv
	$(BIN)/uv pip compile --quiet pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-annotate --custom-compile-command 'make constraints' -o constraints.txt

.venv/installed: pyproject.toml constraints.txt | $(BIN)/uv
	@echo "Installing Retinue into .venv" >&2
	@$(call install,.[report])
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/uv
	@echo "Installing Retinue and its development tools into .venv" >&2
	@$(call install,.[dev$(comma)report])
	@$(BIN)/python tests/forkserver.py  # compiles the libraries once, before several test processes import them
	@touch $@ .venv/installed

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' \
		|| { echo "Retinue needs Python 3.11 or later. Name one, as in: make PYTHON=python3.12" >&2; exit 1; }
	@$(PYTHON) -m venv .venv
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt uv
