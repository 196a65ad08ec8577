.PHONY: test-pythons

# A name that ends in t is a free-threaded build.
PYTHONS ?= 3.9 3.10 3.11 3.12 3.13 3.14 3.14t 3.15

test-pythons:
	@scripts/setup test
	@tests/pythons/install $(PYTHONS)
	@$(MAKE) -s $(JOBS) test-images $(BUILD)/sandpool-sanitized $(BUILD)/probe
	@scripts/with-engines env PYTHONS="$(PYTHONS)" PYTHONPATH=tests/e2e .venv/bin/pytest -n $(TEST_JOBS) --dist loadgroup \
		tests/pythons $(PYTEST_ARGS)
