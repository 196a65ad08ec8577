# make         builds build/sandpool and libsandpool
# make demo    sets up what is missing, and runs a sample reply
# make test    sets up what is missing, and runs the unit and end-to-end tests
# make lint    runs the formatters' checks, the linters and the type checker
# make image   builds sandpool-executor:latest; BASE=REF picks its base, ENGINE=podman its engine
# make image-polyglot  builds sandpool-polyglot:latest on that, with the compiled languages
# make bench   measures speed and memory beside other executors; CHART=docs/speed.png redraws the README's chart
# make bench-growth    its last part alone: how each parser's cost grows with its input
# make soak    runs SOAK_REQUESTS while sessions are parked, sandboxes killed and the engine restarts
# make fuzz    runs each fuzz target for FUZZ_SECONDS
# make wheel   builds the Python package, with the program in it, into build/wheel
# make test-long       runs the long sweeps and the repeats that make test leaves out
# make test-pythons    runs the cases on each Python from 3.9 on; PYTHONS="3.9 3.15" picks some
# make test-polyglot   builds sandpool-polyglot:latest, and tests each compiled language in it
# make test-engines    runs the cases on newer Dockers, and on hosts with AppArmor, systemd and cron
# make test-rootless   tests rootless Podman, cgroup v2 and systemd, in a virtual machine
# make test-kubernetes, make bench-kubernetes   test and measure that back end, on a cluster of their own
# make install, make deb, make daemon-image   see docs/operating.md
# make lambda-image    see docs/offload.md

BUILD ?= build
VERSION := $(shell sed -n 's/.*SANDPOOL_VERSION "\(.*\)"/\1/p' include/sandpool/sandpool.h)
PACKAGES := libcurl json-c yaml-0.1 libcmark libsodium libarchive libpcre2-8 libzstd

CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2
WARNINGS := -Wall -Wextra -Werror -Wshadow -Wconversion -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla \
	-Wundef -Wwrite-strings
LANGUAGE = -std=c17 -D_GNU_SOURCE -Iinclude -Isrc -I$(BUILD)/generated $(shell pkg-config --silence-errors --cflags $(PACKAGES))
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) -fstack-protector-strong -fstack-clash-protection -fPIC -MMD -MP $(CPPFLAGS) $(CFLAGS)
LINK = $(CC) $(CFLAGS) -Wl,-z,relro,-z,now,-z,noexecstack $(LDFLAGS)
LIBRARIES = $(shell pkg-config --libs $(PACKAGES)) -lunistring -pthread
CLI_LIBRARIES = $(LIBRARIES) $(shell pkg-config --libs libmicrohttpd zlib)
# -g1 gives a sanitizer's report its lines, and compiles a quarter faster than -g.
SANITIZE := -O1 -g1 -U_FORTIFY_SOURCE -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer

LIBRARY_SOURCES := $(wildcard $(foreach part,base config wire blocks policy audit egress store offload backend backend/* images sandbox pool pool/* session run grade,src/$(part)/*.c))
CLI_SOURCES := $(wildcard src/cli/*.c src/audit/search/*.c src/client/*.c src/doctor/*.c src/http/*.c src/cluster/*.c src/front/*/*.c)
WARDEN_SOURCES := $(wildcard src/warden/*.c) $(wildcard src/wire/*.c) src/base/buffer.c src/base/files.c src/base/lineage.c src/base/wipe.c
UNIT_SOURCES := $(wildcard tests/unit/*.c)
FUZZ_TARGETS := $(basename $(notdir $(wildcard tests/fuzz/targets/*.c)))
FUZZ_SOURCES := $(LIBRARY_SOURCES) src/http/body.c src/front/api/run_body.c src/front/e2b/envelope.c
FUZZ_SECONDS ?= 300
SOAK_REQUESTS ?= 20000
CHART ?= $(BUILD)/speed.png
# Tests spend much of their time waiting for an engine.
TEST_JOBS ?= 4
TEST_MARKS ?= not long
# How far clang's analyzer follows each function's paths. Its own default, 225000, takes several times as long.
ANALYZER_NODES ?= 20000
WARDEN_FILES := $(BUILD)/warden $(BUILD)/doctor-probe $(wildcard src/warden/wait.*) src/backend/command/local.sh $(wildcard src/warden/contexts/* src/warden/python/*.py src/warden/python/*/*.py)
CONSOLE_PAGE := src/front/console/page
DENO := DENO_NO_UPDATE_CHECK=1 DENO_DIR=$(BUILD)/deno .venv/bin/deno
C_FILES = $(shell find include src examples tests -name '*.[ch]')
SHELL_FILES = $(shell grep -rlI -e '^\#!.*sh$$' -e '^\# shellcheck shell' .ci src scripts images tests config third_party $(wildcard packaging))

objects = $(patsubst %.c,$(BUILD)/$(1)/%.o,$(2))
JOBS = $(if $(findstring -j,$(MAKEFLAGS)),,-j$(shell nproc))

.PHONY: all demo test test-long lint format image image-polyglot bench bench-growth soak fuzz wheel clean test-programs test-images test-wheel test-bytecode test-unit have-libraries
.DELETE_ON_ERROR:
.SECONDARY:
MAKEFLAGS += --no-print-directory

all: $(BUILD)/sandpool $(BUILD)/libsandpool.so $(BUILD)/sandpool.pc $(BUILD)/run_reply

have-libraries:
	@pkg-config --exists $(PACKAGES) libmicrohttpd zlib libseccomp || { echo "sandpool needs the development files of $(PACKAGES), \
	libmicrohttpd, zlib, libseccomp and libunistring, and a static libc and libsodium. On Debian and Ubuntu, 'scripts/setup build' installs them." >&2; exit 1; }

$(BUILD)/plain/%.o: %.c | have-libraries
	@mkdir -p $(@D)
	@echo "cc $<"
	@$(COMPILE) -c $< -o $@

# Every sandbox has the warden in its memory.
$(BUILD)/small/%.o: %.c | have-libraries
	@mkdir -p $(@D)
	@echo "cc $< (for the warden)"
	@$(COMPILE) -Os -fPIE -ffunction-sections -fdata-sections -fno-asynchronous-unwind-tables -c $< -o $@

$(BUILD)/sanitized/%.o: %.c | have-libraries
	@mkdir -p $(@D)
	@echo "cc $< (sanitized)"
	@$(COMPILE) $(SANITIZE) -c $< -o $@

$(BUILD)/threads/%.o: %.c | have-libraries
	@mkdir -p $(@D)
	@echo "cc $< (for ThreadSanitizer)"
	@$(COMPILE) -O1 -g1 -U_FORTIFY_SOURCE -fsanitize=thread -c $< -o $@

$(BUILD)/fuzzing/%.o: %.c | have-libraries
	@mkdir -p $(@D)
	@echo "cc $< (for libFuzzer)"
	@clang $(LANGUAGE) -g -MMD -MP $(SANITIZE) -fsanitize=fuzzer-no-link -c $< -o $@

$(BUILD)/generate-filter: $(call objects,plain,src/warden/filter/generate.c)
	@$(LINK) $^ $(shell pkg-config --libs libseccomp) -o $@

$(BUILD)/generated/filter.inc: $(BUILD)/generate-filter
	@mkdir -p $(@D)
	@$< >$@

# No build id, which would hash the checkout's path into the name of the warden's volume.
# libsodium's own sodium_misuse would link in all its ciphers, and take the warden past 1 MiB of memory.
$(BUILD)/warden: $(call objects,small,$(WARDEN_SOURCES))
$(BUILD)/doctor-probe: $(call objects,plain,src/warden/probe/main.c)
$(BUILD)/warden $(BUILD)/doctor-probe:
	@$(LINK) -static-pie -s -Wl,--gc-sections,--build-id=none,--defsym=sodium_misuse=abort $^ $(shell pkg-config --libs libsodium) -o $@

$(BUILD)/generated/warden_files.inc: $(WARDEN_FILES)
	@printf '#define WARDEN_PROGRAM "%s"\n#define PROBE_PROGRAM "%s"\n#define WARDEN_FILES_HASH "%.16s"\n' $(wordlist 1,2,$^) "$$(cat $^ | sha256sum)" >$@

$(call objects,small,src/warden/confine.c): $(BUILD)/generated/filter.inc
$(foreach kind,plain sanitized threads fuzzing,$(call objects,$(kind),src/backend/warden_files.c)): $(BUILD)/generated/warden_files.inc
$(foreach kind,plain sanitized threads fuzzing,$(call objects,$(kind),src/config/schema.c)): config/sandpool.yaml
$(foreach kind,plain sanitized threads fuzzing,$(call objects,$(kind),src/offload/azure_errands.c)): src/offload/sandpool_azure_helper.py
$(foreach kind,plain sanitized threads fuzzing,$(call objects,$(kind),src/images/recipe.c)): Dockerfile.executor images/Dockerfile.polyglot $(wildcard images/requirements*.txt)
$(foreach kind,plain sanitized threads,$(call objects,$(kind),src/front/console/assets.c)): $(wildcard $(CONSOLE_PAGE)/* third_party/*/*)

$(BUILD)/sandpool: $(call objects,plain,$(CLI_SOURCES) $(LIBRARY_SOURCES))
	@$(LINK) -pie $^ $(CLI_LIBRARIES) -o $@

# For the Python wheel, which carries the libraries in a folder beside it. The old kind of path holds for theirs too.
$(BUILD)/sandpool-portable: $(call objects,plain,$(CLI_SOURCES) $(LIBRARY_SOURCES))
	@$(LINK) -pie -s -Wl,--disable-new-dtags,-rpath,'$$ORIGIN/lib' $^ $(CLI_LIBRARIES) -o $@

$(BUILD)/libsandpool.so.0: $(call objects,plain,$(LIBRARY_SOURCES)) src/libsandpool.map
	@$(LINK) -shared -Wl,-soname,$(@F),--version-script,src/libsandpool.map,-z,defs $(filter %.o,$^) $(LIBRARIES) -o $@

$(BUILD)/libsandpool.so: $(BUILD)/libsandpool.so.0
	@ln -sf $(<F) $@

$(BUILD)/sandpool.pc: src/sandpool.pc.in include/sandpool/sandpool.h
	@mkdir -p $(@D)
	@sed 's|@LIBDIR@|$(abspath $(BUILD))|; s|@INCLUDEDIR@|$(abspath include)|; s|@VERSION@|$(VERSION)|' $< >$@

$(BUILD)/run_reply: examples/run_reply.c $(BUILD)/libsandpool.so
	@$(LINK) -std=c17 $(WARNINGS) -Iinclude $< -L$(BUILD) -lsandpool -Wl,-rpath,'$$ORIGIN' -o $@

$(BUILD)/sandpool-sanitized: $(call objects,sanitized,$(CLI_SOURCES) $(LIBRARY_SOURCES))
	@$(LINK) $(SANITIZE) $^ $(CLI_LIBRARIES) -o $@

$(BUILD)/sandpool-threads: $(call objects,threads,$(CLI_SOURCES) $(LIBRARY_SOURCES))
	@$(LINK) -fsanitize=thread $^ $(CLI_LIBRARIES) -o $@

$(BUILD)/unit-tests: $(call objects,sanitized,$(UNIT_SOURCES) $(LIBRARY_SOURCES))
	@$(LINK) $(SANITIZE) $^ $(LIBRARIES) $(shell pkg-config --libs check) -o $@

$(BUILD)/probe: $(call objects,plain,tests/e2e/probe.c)
	@$(LINK) -static $^ -o $@

$(BUILD)/crash.so: tests/e2e/crash.c
	@$(LINK) $(LANGUAGE) $(WARNINGS) -U_FORTIFY_SOURCE -shared -fPIC $< -o $@

$(BUILD)/replay-%: $(call objects,sanitized,tests/fuzz/targets/%.c tests/fuzz/replay.c $(FUZZ_SOURCES))
	@$(LINK) $(SANITIZE) $^ $(LIBRARIES) -o $@

$(BUILD)/fuzz-%: $(call objects,fuzzing,tests/fuzz/targets/%.c $(FUZZ_SOURCES))
	@clang $(SANITIZE) -fsanitize=fuzzer $^ $(LIBRARIES) -o $@

run-fuzz-%: $(BUILD)/fuzz-%
	@mkdir -p $(BUILD)/corpus/$*
	@$< -max_total_time=$(FUZZ_SECONDS) -timeout=10 -artifact_prefix=$(BUILD)/corpus/$*- $(BUILD)/corpus/$* \
		tests/fuzz/seeds/$* 2>$(BUILD)/corpus/$*.log || { tail -n 60 $(BUILD)/corpus/$*.log; exit 1; }
	@echo "$*: $$(tail -n 1 $(BUILD)/corpus/$*.log)"

fuzz:
	@scripts/setup fuzz
	@$(MAKE) -s -k $(JOBS) $(FUZZ_TARGETS:%=run-fuzz-%)

test-programs: all $(BUILD)/sandpool-sanitized $(BUILD)/sandpool-threads $(BUILD)/unit-tests $(BUILD)/probe $(BUILD)/crash.so \
	$(BUILD)/sandpool-for-image $(FUZZ_TARGETS:%=$(BUILD)/replay-%)

test-images: $(BUILD)/sandpool
	@scripts/with-engines true

# The wheel's build runs make too, and must find nothing else at work on the same objects.
test-wheel: test-programs
	@$(MAKE) -s wheel INTO=".venv .venv/older"

# Compiles what the tests import, once and not in every worker. An error here is reported by the run that follows.
test-bytecode: test-wheel
	@.venv/bin/pytest --collect-only >/dev/null 2>&1 || true

test-unit: $(BUILD)/unit-tests
	@$<

demo:
	@scripts/setup demo
	@$(MAKE) -s $(JOBS) all
	@scripts/demo

test:
	@scripts/setup test
	@$(MAKE) -s $(JOBS) test-images test-bytecode test-unit
	@scripts/with-engines .venv/bin/pytest -n $(TEST_JOBS) --dist loadfile --no-loadscope-reorder -m '$(TEST_MARKS)' $(PYTEST_ARGS)

test-long:
	@$(MAKE) test TEST_MARKS=long

wheel:
	@rm -rf $(BUILD)/wheel
	@$(firstword $(INTO:%=%/bin/python) python3) -m pip wheel --quiet --no-deps --wheel-dir $(BUILD)/wheel ./python
	@$(foreach venv,$(INTO),$(venv)/bin/pip install --quiet --force-reinstall $(BUILD)/wheel/*.whl &&) true

soak:
	@scripts/setup test
	@$(MAKE) -s $(JOBS) all
	@scripts/with-engines .venv/bin/python tests/e2e/soak.py $(SOAK_REQUESTS)

bench:
	@scripts/setup bench
	@$(MAKE) -s $(JOBS) all
	@$(MAKE) -s wheel INTO=.venv/bench
	@scripts/with-engines .venv/bench/bin/python tests/bench/cold.py
	@scripts/with-engines env PYTHONPATH=tests/e2e .venv/bench/bin/python -W ignore tests/bench/warm.py $(CHART)
	@scripts/with-engines env PYTHONPATH=tests/e2e .venv/bench/bin/python -W ignore tests/bench/workspace.py
	@scripts/with-engines env PYTHONPATH=tests/e2e .venv/bench/bin/python -W ignore tests/bench/cells.py
	@scripts/with-engines env PYTHONPATH=tests/e2e .venv/bench/bin/python -W ignore tests/bench/durable.py
	@scripts/with-engines env PYTHONPATH=tests/e2e .venv/bench/bin/python -W ignore tests/bench/audit.py
	@scripts/with-engines images/make-polyglot docker
	@scripts/with-engines env PYTHONPATH=tests/e2e .venv/bench/bin/python -W ignore tests/bench/grading.py
	@$(MAKE) -s bench-growth

bench-growth:
	@scripts/setup test
	@$(MAKE) -s $(JOBS) all
	@scripts/with-engines env PYTHONPATH=tests/e2e .venv/bin/python tests/bench/growth.py

image: $(BUILD)/sandpool
	@images/make-executor $(ENGINE)

image-polyglot: image
	@images/make-polyglot $(ENGINE)

lint:
	@scripts/setup lint
	@$(MAKE) -s $(JOBS) $(BUILD)/generated/filter.inc $(BUILD)/generated/warden_files.inc
	@echo clang-format; clang-format --dry-run -Werror $(C_FILES)
	@echo clang-tidy; echo $(filter %.c,$(C_FILES)) | xargs -n 4 -P $(shell nproc) sh -c \
		'clang-tidy --quiet "$$@" -- $(LANGUAGE) -Wreserved-identifier -fno-caret-diagnostics -Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_NODES)' clang-tidy
	shellcheck -x $(SHELL_FILES)
	.venv/bin/ruff format --check .
	.venv/bin/ruff check .
	.venv/bin/mypy
	$(DENO) fmt --quiet --line-width 120 --check $(CONSOLE_PAGE)
	$(DENO) lint --quiet --rules-include=eqeqeq $(CONSOLE_PAGE)

format:
	clang-format -i $(C_FILES)
	.venv/bin/ruff format .
	$(DENO) fmt --quiet --line-width 120 $(CONSOLE_PAGE)

clean:
	rm -rf $(BUILD)

-include $(wildcard packaging/*.mk tests/*/*.mk)
-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
