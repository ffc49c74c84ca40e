PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/.tools/bin:$(PATH):/usr/sbin
# The tests start many processes, which would each compile the sources again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint test-install bench generated lock FORCE

demo: .venv/.run
	$(BIN)/streamd demo

# Most of the slow tests wait on streams in real time, so more run at once than there are cores.
test: lint
	$(BIN)/python -c "from streamd.daemon.warm_up import compile_kernels; compile_kernels()"
	$(BIN)/pytest -n 3 --dist loadfile -m "not install or wheel"

lint: .venv/.dev node_modules/.package-lock.json
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm run --silent lint

test-install: .venv/.dev
	$(BIN)/pytest -m install

# make bench ONLY="collectiveness frame"
bench: .venv/.bench
	$(BIN)/python -m benchmarks $(ONLY)

generated: .venv/.dev
	$(BIN)/python grafana/generate.py
	$(BIN)/python docs/generate.py
	$(BIN)/python -m testkit.camera_kernels streamd/daemon/kernel_signatures.txt

# Needs uv. UPGRADE=--upgrade moves to the newest versions.
COMPILE = uv pip compile pyproject.toml -q --universal --python-version 3.14 --generate-hashes \
	--no-header --no-annotate $(UPGRADE)
lock:
	$(COMPILE) --all-extras -o requirements/bench.txt
	$(COMPILE) --extra dev -c requirements/bench.txt -o requirements/dev.txt
	$(COMPILE) --extra mqtt --extra apprise -c requirements/bench.txt -o requirements/run.txt

# Rebuilds a virtual environment that another interpreter created.
IDENTIFY = -c 'import sys; print(sys.base_prefix, sys.version)'
.venv/pyvenv.cfg: FORCE
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14))' \
		|| { echo "$(PYTHON) is not Python 3.14 or later. Name one: make PYTHON=python3.15"; exit 1; }
	@test -x $(BIN)/pip && test "$$($(BIN)/python $(IDENTIFY) 2>&1)" = "$$($(PYTHON) $(IDENTIFY))" \
		|| $(PYTHON) -m venv --clear .venv

.venv/.%: requirements/%.txt pyproject.toml .venv/pyvenv.cfg
	$(BIN)/pip install --quiet --require-hashes -r $<
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@

node_modules/.package-lock.json: package.json package-lock.json
	npm ci --silent
