.PHONY: test-engines test-engines-unpacked test-engines-guest

# Each is a release of Debian, and a way to run its Docker.
DOCKERS ?= trixie/plain testing/plain testing/userns-remap trixie/rootless

test-engines:
	@$(MAKE) -k -j1 test-engines-unpacked test-engines-guest

test-engines-unpacked:
	@scripts/setup engines
	@$(MAKE) -s -j$(shell nproc) test-images $(BUILD)/sandpool-sanitized $(BUILD)/probe
	@failed=; for each in $(DOCKERS); do \
		tests/engines/make-root $${each%/*} && scripts/with-engines tests/engines/with-docker $${each%/*} $${each#*/} \
			.venv/bin/pytest tests/engines/test_unpacked.py $(PYTEST_ARGS) || failed="$$failed $$each"; \
	done; [ -z "$$failed" ] || { echo "failed:$$failed" >&2; exit 1; }

# Debian 13 has AppArmor 4. Its runc is too old to round a quota as today's does.
test-engines-guest: guest-parts
	@tests/rootless/make-guest trixie $(GUEST_DEB) cron docker-cli rootlesskit iproute2 runc/testing
	@tests/rootless/boot trixie $(GUEST_DEB) tests/engines/in-guest/job $(PYTEST_ARGS)
