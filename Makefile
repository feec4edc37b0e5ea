BIN := .venv/bin
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
PIP_INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --require-hashes --no-deps --requirement
LOCK_ALONE := uv pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-header --no-annotate
LOCK := $(LOCK_ALONE) pyproject.toml
export PATH := $(CURDIR)/$(BIN):$(PATH):/usr/sbin:/sbin
AS_ROOT := $(if $(SUDO),tests/lab/as-root)
unexport PYTHONDONTWRITEBYTECODE

SIDE_BY_SIDE := $(MAKE) --no-print-directory --keep-going --output-sync=line
AGENT_SIDE := $(patsubst %,tests/integration/test_%.py,broker incidents layer7 provisioning)
POLICY_SIDE := $(patsubst %,tests/integration/test_%.py,evidence network plan policy policy_module)
FILES_SIDE := $(patsubst %,tests/integration/test_%.py,commands mounts workspace)
RUN_SIDE := tests/integration/test_run.py
BACKENDS := $(patsubst %,tests/integration/test_%.py,backends lima_module)
DECIDING := tests/unit/checks tests/unit/watchdog
HOST_LOGIC := tests/unit/host tests/unit/templates
UPGRADE := tests/integration/test_upgrade.py
HOST_SIDE := $(filter-out $(AGENT_SIDE) $(POLICY_SIDE) $(FILES_SIDE) $(RUN_SIDE) $(BACKENDS) $(UPGRADE),$(wildcard tests/integration/test_*.py))
PACKAGING_VENVS := $(foreach name,packaging core-oldest core-newest,.venv/$(name)/installed)

# $(call in_lab,HOST,TESTS) starts from a pristine host, and leaves it to be looked at only if a test fails.
# $(call in_copy,HOST,TESTS) starts from a copy of the host that `installed-host` has put Airlock on.
INSTALLED_HOST := host20
in_lab = $(AS_ROOT) env LAB_HOST=$(1) sh -c 'tests/lab/lab $(or $(3),rm) && pytest --durations=10 $(2) && tests/lab/lab rm'
in_copy = $(call in_lab,$(1),$(2),copy $(INSTALLED_HOST))

.PHONY: setup install demo check lint lab lab-tools installed-host test bench fuzz lock $(addprefix test-,unit unit-host unit-rest wire molecule fleet agent-side policy-side files-side run-side host-side backends upgrade packaging agents tools guides host faults work-faults fault-slice load)

setup: .venv/.controller

# OPTIONS go to ansible-playbook. The test for a password ignores sudo's memory of one, as Ansible's sudo will.
install: setup
	@$(if $(SUDO),,chown -hR --reference=. .venv)
	@ask=$$($(if $(SUDO),sudo -kn true 2>/dev/null || echo --ask-become-pass)); \
		[ -z "$$ask" ] || echo "Airlock needs root to install. Type your sudo password."; \
		$(if $(SUDO),,PYTHONDONTWRITEBYTECODE=1) ansible-playbook site.yml $$ask $(OPTIONS)
	@printf '%s\n' "Next, in the folder of a project:" "" \
		"    export ANTHROPIC_API_KEY=..." "    airlock run claude    # or, with no key: airlock run shell" "" \
		"inventory/group_vars/sandbox_hosts.yml says what they may reach. After a change there, run make install again."

demo: setup
	$(AS_ROOT) tests/lab/demo

check: .venv/.dev
	@$(SIDE_BY_SIDE) --jobs=2 lint test-unit

lint: .venv/.dev
	ruff check .
	ruff format --check .
	mypy
	ansible-lint --offline </dev/null

# In two halves, so that no core idles while the lab's tests wait for them.
test-unit: test-unit-host test-unit-rest

test-unit-host: .venv/.dev
	python -m tests.branches $(DECIDING)
	pytest -q $(HOST_LOGIC)

test-unit-rest: .venv/.dev
	pytest -q tests/unit $(addprefix --ignore=,$(DECIDING) $(HOST_LOGIC))

lab-tools: .venv/.dev
	$(AS_ROOT) tests/lab/lab tools

lab: lab-tools
	$(AS_ROOT) tests/lab/lab up --all

installed-host: lab
	$(AS_ROOT) env LAB_HOST=$(INSTALLED_HOST) sh -c 'tests/lab/lab reset && tests/lab/lab play --tags=install && python -m tests.lab.software'

# First the lab, beside all that needs none. Then the longest parts come first, so that no core idles at the end.
# Each has a lab host of its own, and prints when it ends.
# A user's run is one sudo: parts that began later would each ask for the password again, and all at once.
test: .venv/.dev
ifneq ($(AS_ROOT),)
	$(AS_ROOT) $(MAKE) --no-print-directory test
else
	@$(SIDE_BY_SIDE) --jobs=4 installed-host test-wire test-unit lint $(PACKAGING_VENVS)
	@$(SIDE_BY_SIDE) --jobs=4 --assume-old=installed-host \
		$(addprefix test-,backends policy-side agent-side files-side run-side host-side fleet molecule fault-slice packaging load)
endif

test-wire: lab-tools
	$(AS_ROOT) unshare --net pytest -q --durations=5 tests/wire

test-molecule: installed-host
	$(AS_ROOT) tests/lab/lab copy $(INSTALLED_HOST)
	$(AS_ROOT) molecule test --scenario-name incident
	$(AS_ROOT) molecule test --scenario-name templates
	$(AS_ROOT) molecule test --scenario-name default

test-fleet: .venv/.dev
	$(AS_ROOT) molecule test --scenario-name fleet

test-agent-side: installed-host
	$(call in_copy,host2,$(AGENT_SIDE))

# The upgrade comes first: it needs a pristine host, and installs what the others need.
test-policy-side: .venv/.dev
	$(call in_lab,host3,$(UPGRADE) $(POLICY_SIDE))

test-upgrade: .venv/.dev
	$(call in_lab,host3,$(UPGRADE))

test-files-side: installed-host
	$(call in_copy,host13,$(FILES_SIDE))

test-run-side: installed-host
	$(call in_copy,host15,$(RUN_SIDE))

test-host-side: installed-host
	$(call in_copy,host4,$(HOST_SIDE))

test-backends: installed-host
	$(call in_copy,host7,$(BACKENDS))

test-packaging: .venv/.dev $(PACKAGING_VENVS)
	$(call in_lab,host5,tests/packaging)

# These tests remove their hosts however they end, as the benchmarks do. KEEP_HOST=1 leaves them.
test-faults: test-load test-work-faults
	$(AS_ROOT) env LAB_HOST=host10 pytest --capture=no tests/faults/test_faults.py

test-work-faults: installed-host
	$(AS_ROOT) env LAB_HOST=host10 pytest --capture=no --verbose tests/faults/test_work.py

# Each common fault once.
test-fault-slice: .venv/.dev
	$(AS_ROOT) env LAB_HOST=host10 FAULTS=15 pytest --durations=10 tests/faults/test_faults.py

test-load: installed-host
	$(AS_ROOT) env LAB_HOST=host14 pytest --capture=no --durations=10 tests/faults/test_load.py

test-agents: .venv/.dev
	$(call in_lab,host6,tests/agents)

test-tools: installed-host
	$(call in_copy,host16,tests/tools)

# The first installs on a pristine host, and the others use its prepared image. The fleet also takes host18.
test-guides: .venv/.dev .venv/packaging/installed .venv/core-oldest/installed
	$(call in_lab,host17,$(patsubst %,tests/guides/test_%.py,first_hour team_server awx_fleet))

# It needs the machine to itself.
test-host: .venv/.dev
	$(call in_lab,vm1,-v tests/host)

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
