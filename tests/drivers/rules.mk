# make test-rusticl      a sample of every suite on Mesa's rusticl, which has no fp64
# make test-small-gpu    the suites of kernels on PoCL, held to the limits of a small GPU
# make test-compilers    kernels through NVRTC 12.0 for older GPUs, and through clang for AMD's
# make test-intel, test-aarch64     these install nothing, and say if they are skipped
# Each driver takes another sample than `make test` does. ARGS="--sample 100" takes it all.

.PHONY: test-rusticl test-small-gpu test-compilers test-intel test-aarch64

$(BUILD)/libsmall_gpu.so: $(call objects,tests/drivers/small_gpu.c)
	@echo "link $@"
	@$(LINK) -shared $^ -ldl -Wl,--no-as-needed -l:libOpenCL.so.1

# Takes a driver, and what opkiln-tests is to run on it.
on_driver = scripts/run-on-driver $(1) $(BUILD) $(BUILD)/opkiln-tests --jobs $(JOBS) --devices opencl $(2)

test-rusticl:
	@scripts/setup rusticl
	@$(MAKE) $(AGAIN) all tests
	$(call on_driver,rusticl,--sample 20 --seed 1 $(ARGS) -- -faults.calls_of_opencl_and_its_allocations)

ON_SMALL_GPU := devices memory concat general jobs reduce matmul epilogues index_ops uneven scatter \
    einsum sort.seeded_sizes scans.every_form

test-small-gpu:
	@scripts/setup test
	@$(MAKE) $(AGAIN) all tests $(BUILD)/libsmall_gpu.so
	$(call on_driver,small-gpu,--sample 33 --seed 2 $(ARGS) $(ON_SMALL_GPU))

test-compilers:
	@scripts/setup compilers
	@$(MAKE) $(AGAIN) tests
	OPKILN_TEST_NVRTC_12="$$(find .venv/nvrtc-12 -name libnvrtc.so.12)" \
	OPKILN_TEST_CLANG="clang-15 --rocm-device-lib-path=$$(echo /usr/lib/*/amdgcn/bitcode)" \
	    $(BUILD)/opkiln-tests --jobs $(JOBS) --devices host $(ARGS) compilers
	OPKILN_NVRTC="$$(find .venv/nvrtc-12 -name libnvrtc.so.12)" \
	    $(BUILD)/opkiln-tests --jobs $(JOBS) --devices host --sample 15 --seed 1 $(ARGS) einsum

test-intel:
	@$(MAKE) $(AGAIN) all tests
	$(call on_driver,intel,$(ARGS)) || [ $$? = 77 ]

AARCH64 := aarch64-linux-gnu
ON_AARCH64 := abi views overlap calls refusals cases indexing recurrences require jobs concat \
    ops index_ops scans scan_cases random reduce uneven matmul epilogues einsum sort \
    gradient_ops hosts.the_apps_floating_point_mode_changes_nothing

ifneq ($(and $(shell command -v $(AARCH64)-gcc),$(shell command -v qemu-aarch64), \
             $(wildcard /usr/lib/$(AARCH64)/libcheck*.a)),)
test-aarch64:
	+@PKG_CONFIG_LIBDIR=/usr/lib/$(AARCH64)/pkgconfig $(MAKE) $(AGAIN) BUILD=$(BUILD)/aarch64 \
	    CC=$(AARCH64)-gcc AR=$(AARCH64)-ar $(BUILD)/aarch64/opkiln-tests
	qemu-aarch64 $(BUILD)/aarch64/opkiln-tests --jobs $(JOBS) --devices host,cpu --items 40 $(ON_AARCH64)
else
test-aarch64:
	@echo "SKIP [aarch64] it needs gcc-$(AARCH64), qemu-user and check:arm64"
endif
