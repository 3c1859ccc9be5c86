# What tests/test_releases.py needs.

$(BUILD)/old-cache: $(call objects,tests/releases/old_cache.c tests/gen/fuzz/fake_gpu.c \
                                   tests/support/fake_cuda.c tests/support/fake_nvrtc.c) \
                    $(BUILD)/libopkiln.a
	@echo "link $@"
	@$(LINK) $^ $(LIBS)

tests: $(BUILD)/old-cache

# The test builds the app itself; the linter needs only its header.
$(eval $(call OPS,app,tests/releases/app.ops))
lint-now: $(BUILD)/ops/app.h
