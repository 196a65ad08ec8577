.PHONY: test-rootless guest-parts

GUEST_DEB = $(BUILD)/sandpool_$(VERSION)-1_amd64.deb
HOST_SUITE = $(shell sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)

guest-parts:
	@scripts/setup rootless
	@$(MAKE) -s $(JOBS) deb $(BUILD)/probe DEB_REVISION=1

test-rootless: guest-parts
	@tests/rootless/make-guest $(HOST_SUITE) $(GUEST_DEB)
	@tests/rootless/boot $(HOST_SUITE) $(GUEST_DEB) tests/rootless/job $(PYTEST_ARGS)
