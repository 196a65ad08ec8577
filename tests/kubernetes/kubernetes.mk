.PHONY: test-kubernetes bench-kubernetes cluster-parts

cluster-parts:
	@scripts/setup kubernetes
	@$(MAKE) -s $(JOBS) all $(BUILD)/sandpool-sanitized $(BUILD)/sandpool-threads $(BUILD)/probe
	@scripts/with-engines $(MAKE) -s daemon-image ENGINE=docker

test-kubernetes: cluster-parts
	@scripts/with-engines tests/kubernetes/with-cluster .venv/bin/pytest tests/kubernetes $(PYTEST_ARGS)

bench-kubernetes: cluster-parts
	@scripts/with-engines tests/kubernetes/with-cluster .venv/bin/python tests/kubernetes/bench.py
