BIN := .venv/bin
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
PIP_INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --require-hashes --no-deps --requirement
LOCK_ALONE := uv pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-header --no-annotate
LOCK := $(LOCK_ALONE) pyproject.toml
export PATH := $(CURDIR)/$(BIN):$(PATH):/usr/sbin:/sbin
AS_ROOT := $(if $(SUDO),$(SUDO) --preserve-env env "PATH=$(PATH)" PYTHONDONTWRITEBYTECODE=1)
unexport PYTHONDONTWRITEBYTECODE

SIDE_BY_SIDE := $(MAKE) --no-print-directory --keep-going --output-sync=line
AGENT_SIDE := $(patsubst %,tests/integration/test_%.py,broker incidents layer7 provisioning)
POLICY_SIDE := $(patsubst %,tests/integration/test_%.py,evidence network plan policy policy_module)
BACKENDS := $(patsubst %,tests/integration/test_%.py,backends lima_module)
DECIDING := tests/unit/checks tests/unit/watchdog
UPGRADE := tests/integration/test_upgrade.py

# $(call in_lab,HOST,TESTS) starts from a pristine host, and leaves it to be looked at only if a test fails.
in_lab = $(AS_ROOT) env LAB_HOST=$(1) sh -c 'tests/lab/lab rm && pytest --durations=10 $(2) && tests/lab/lab rm'

.PHONY: setup demo check lint lab test bench fuzz lock $(addprefix test-,unit wire molecule fleet agent-side policy-side host-side backends upgrade packaging agents faults fault-slice)

setup: .venv/.controller

demo: setup
	$(AS_ROOT) tests/lab/demo

check: .venv/.dev
	@$(SIDE_BY_SIDE) --jobs=2 lint test-unit

lint: .venv/.dev
	ruff check .
	ruff format --check .
	mypy
	ansible-lint --offline </dev/null

test-unit: .venv/.dev
	python -m tests.branches $(DECIDING)
	pytest -q tests/unit $(addprefix --ignore=,$(DECIDING))

lab: .venv/.dev
	$(AS_ROOT) tests/lab/lab tools
	$(AS_ROOT) tests/lab/lab up --all

# The longest parts come first. Each has a lab host of its own, and prints when it ends.
test: .venv/.dev
	@$(SIDE_BY_SIDE) --jobs=3 lab test-unit lint
	@$(SIDE_BY_SIDE) --jobs=4 $(addprefix test-,backends host-side agent-side policy-side molecule packaging fault-slice fleet wire)

test-wire: .venv/.dev
	$(AS_ROOT) unshare --net pytest -q --durations=5 tests/wire

test-molecule: .venv/.dev
	$(AS_ROOT) molecule test --scenario-name incident
	$(AS_ROOT) molecule test --scenario-name default

test-fleet: .venv/.dev
	$(AS_ROOT) molecule test --scenario-name fleet

test-agent-side: .venv/.dev
	$(call in_lab,host2,$(AGENT_SIDE))

# The upgrade comes first: it needs a pristine host, and installs what the others need.
test-policy-side: .venv/.dev
	$(call in_lab,host3,$(UPGRADE) $(POLICY_SIDE))

test-upgrade: .venv/.dev
	$(call in_lab,host3,$(UPGRADE))

test-host-side: .venv/.dev
	$(call in_lab,host4,$(filter-out $(AGENT_SIDE) $(POLICY_SIDE) $(BACKENDS) $(UPGRADE),$(wildcard tests/integration/test_*.py)))

test-backends: .venv/.dev
	$(call in_lab,host7,$(BACKENDS))

test-packaging: .venv/.dev $(foreach name,packaging core-oldest core-newest,.venv/$(name)/installed)
	$(call in_lab,host5,tests/packaging)

test-faults: .venv/.dev
	$(call in_lab,host10,--capture=no tests/faults)

# Each common fault once.
test-fault-slice: .venv/.dev
	FAULTS=15 $(call in_lab,host10,tests/faults)

test-agents: .venv/.dev
	$(call in_lab,host6,tests/agents)

bench: .venv/.dev
	$(AS_ROOT) python -m benchmarks $(PARTS)

fuzz: .venv/.dev .venv/.fuzz
	tests/fuzz/run

lock:
	$(LOCK) --group dev --output-file requirements/dev.txt
	$(LOCK) --constraint requirements/dev.txt --group controller --output-file requirements/controller.txt
	$(LOCK) --constraint requirements/dev.txt --group fuzz --output-file requirements/fuzz.txt
	$(LOCK) --constraint requirements/dev.txt --output-file roles/guard/files/requirements.txt
	for group in conda packaging core-oldest core-newest; do $(LOCK_ALONE) --group $$group --output-file requirements/$$group.txt || exit; done

# The checkout is put on the venv's path, so that `airlock` always runs the code in this folder.
$(BIN)/airlock:
	@python3 -c 'import ensurepip' 2>/dev/null || { $(SUDO) apt-get update && $(SUDO) apt-get install -y python3-venv; }
	python3 -m venv .venv
	@printf '%s\n' ../../../../src ../../../../collections > "$$(echo .venv/lib/python3*/site-packages)/airlock.pth"
	@printf '#!/bin/sh\nexec "$$(dirname "$$0")/python" -P -m airlock "$$@"\n' > $@ && chmod +x $@

.venv/.%: requirements/%.txt | $(BIN)/airlock
	@echo "Installing the $* requirements into .venv"
	@$(PIP_INSTALL) $<
	@touch $@

# A venv that holds one lock file and nothing else.
.venv/%/installed: requirements/%.txt | $(BIN)/airlock
	@echo "Installing the $* requirements into $(@D)"
	@$(if $(filter core-newest,$*),"$$(tests/packaging/newest-python)",python3) -m venv --clear $(@D)
	@$(subst $(BIN),$(@D)/bin,$(PIP_INSTALL)) $< --no-compile
	@touch $@
