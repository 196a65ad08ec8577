.PHONY: test-polyglot

test-polyglot:
	@scripts/setup test
	@$(MAKE) -s $(JOBS) test-images $(BUILD)/sandpool-sanitized $(BUILD)/probe
	@scripts/with-engines images/make-polyglot docker
	@scripts/with-engines env PYTHONPATH=tests/e2e .venv/bin/pytest tests/polyglot $(PYTEST_ARGS)
