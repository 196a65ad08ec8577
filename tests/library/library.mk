# The programs that tests/e2e/test_library.py runs.

test-programs: $(BUILD)/library-sessions $(BUILD)/library-allocations

$(BUILD)/library-allocations: WRAPPED := malloc calloc realloc strdup strndup vasprintf

$(BUILD)/library-%: $(call objects,sanitized,tests/library/%.c $(LIBRARY_SOURCES))
	@$(LINK) $(SANITIZE) $(WRAPPED:%=-Wl,--wrap=%) $^ $(LIBRARIES) -o $@
