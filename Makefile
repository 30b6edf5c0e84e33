PYTHON = .venv/bin/python

.PHONY: env demo demo-iss demo-seg test check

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
	$(PYTHON) -m pytest

check: env
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports
