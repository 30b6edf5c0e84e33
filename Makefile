PYTHON = .venv/bin/python
PARALLEL = --numprocesses 2 --dist loadfile
ADAPTER_TESTS = tests/d2 tests/detect tests/mmdet tests/test_guides.py

.PHONY: env demo demo-iss demo-seg test test-classic check

env: .venv/.ready

.venv/.ready: pyproject.toml setup.py tools/make_env.sh
	bash tools/make_env.sh
	touch $@

demo: env
	.venv/bin/plpi demo

demo-iss: env
	.venv/bin/plpi iss demo

demo-seg: env
	.venv/bin/plpi segment demo

test: env
	OMP_NUM_THREADS=1 $(PYTHON) -m pytest $(PARALLEL)

.venv-classic/.ready: pyproject.toml setup.py tools/make_classic_env.sh
	bash tools/make_classic_env.sh
	touch $@

test-classic: .venv-classic/.ready
	OMP_NUM_THREADS=1 .venv-classic/bin/python -m pytest $(PARALLEL) -m classic $(ADAPTER_TESTS)

check: env
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports
