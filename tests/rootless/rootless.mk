.PHONY: test-rootless

test-rootless:
	@scripts/setup rootless
	@$(MAKE) -s $(JOBS) deb $(BUILD)/probe DEB_REVISION=1
	@deb=$(BUILD)/sandpool_$(VERSION)-1_amd64.deb && tests/rootless/make-guest $$deb && cp $$deb build/guest/sandpool.deb
	@tests/rootless/boot tests/rootless/job $(PYTEST_ARGS)
