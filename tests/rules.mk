# make test-sanitizers    the C suites under ASan with UBSan, and those with threads under TSan
# make test-oclgrind      kernels of every loop in Oclgrind, which looks for data races
# make test-isas          the cpu back end with the lower instruction sets
# ARGS="--sample 100" takes all of what test-asan and test-oclgrind sample.

.PHONY: test-sanitizers test-asan test-tsan test-oclgrind test-isas

# The test program's calls of these functions go through tests/support/faults.c.
WRAPPED := $(shell sed -n 's/^WRAP.\([a-z_]*\),.*/-Wl,--wrap=\1/p' tests/support/faults.c)
$(BUILD)/opkiln-tests: private LIBS += $(WRAPPED)

test-sanitizers:
	@$(MAKE) --no-print-directory test-asan
	@$(MAKE) --no-print-directory test-tsan

# Builds the test program in $(BUILD)/$(1), with the sanitizers $(2).
sanitized = $(MAKE) $(AGAIN) $(BUILD)/$(1)/opkiln-tests BUILD=$(BUILD)/$(1) \
    CFLAGS="-g1 -O1 -fsanitize=$(2) -fno-sanitize-recover=all -DOKL_ONE_ISA"
ASAN := address,undefined,float-cast-overflow
IN_ASAN = scripts/run-watched $(BUILD)/asan/opkiln-tests --jobs $(JOBS)

# Left out: the tests that fill gigabytes, and those that spend their time inside NVRTC.
ASAN_ON_CPU := -sizes -reduce_cases.more_than_2_to_the_32_elements \
    -reduce_cases.offsets_past_2_to_the_31 -nvrtc -reduce_cuda -matmul_cuda -attention_mma -precompile \
    -einsum.kernels_compile_for_nvidia -sort.a_precompiled_sort_compiles_nothing \
    -scatter.hopper_compiles_and_captures -scatter.turing_compiles_and_captures
# These write kernels' sources by the thousand, and ASan's strstr reads all of one at each call.
ASAN_ON_SOURCES := devices faults fuzz listed
ASAN_SAMPLED := ops.match_references einsum.seeded
ASAN_ON_OPENCL := opencl context memory concat faults cache.damaged_entries_are_rebuilt \
    hosts.contexts_come_and_go matmul.known_values

# Mesa's drivers leak as they start, in modules that are gone by the time of the report.
test-asan test-tsan: export OCL_ICD_VENDORS ?= pocl.icd

test-asan:
	@scripts/setup sanitizers
	+@$(call sanitized,asan,$(ASAN))
	$(IN_ASAN) --devices host,cpu -- $(ASAN_ON_CPU) $(addprefix -,$(ASAN_ON_SOURCES) $(ASAN_SAMPLED))
	ASAN_OPTIONS=intercept_strstr=0 $(IN_ASAN) --devices host,cpu $(ASAN_ON_SOURCES)
	$(IN_ASAN) --devices cpu --sample 50 $(ARGS) $(ASAN_SAMPLED)
	LSAN_OPTIONS=suppressions=$(CURDIR)/tests/leaks.supp:print_suppressions=0 \
	    $(IN_ASAN) --devices opencl $(ASAN_ON_OPENCL)

TSAN_ON_CPU := context memory hosts cache property reduce.lengths require epilogues record trace across \
    uneven.scratch_is_small_and_threads_change_no_bit cpu_products.threads_change_no_bit \
    reduce_cases.scratch_is_small_and_threads_change_no_bit scatter.sums_are_close_and_repeat \
    sort.threads_share_a_long_row scans.threads_change_no_bit attention.threads_change_no_bit
TSAN_ON_OPENCL := hosts.sixteen_threads_share_a_cold_context memory.threads_share_the_pool \
    context.threads_that_miss_together_compile_once

test-tsan:
	@scripts/setup sanitizers
	+@$(call sanitized,tsan,thread)
	OPKILN_THREADS=3 OPKILN_TEST_ROUNDS=20 \
	    scripts/run-watched $(BUILD)/tsan/opkiln-tests --jobs $(JOBS) --devices host,cpu $(TSAN_ON_CPU)
	scripts/run-watched $(BUILD)/tsan/opkiln-tests --jobs $(JOBS) --devices opencl $(TSAN_ON_OPENCL)

# Few compute units and 48 KB of local memory bring the largest tiles within a simulator's reach.
OCLGRIND := oclgrind --data-races --check-api --num-threads 1 --compute-units 4 \
    --local-mem-size 49152
IN_OCLGRIND = scripts/run-watched $(OCLGRIND) $(BUILD)/opkiln-tests --jobs $(JOBS) --devices opencl
OCLGRIND_WHOLE := oclgrind named cases indexing jobs general reduce.random_layouts \
    epilogues.factors_of_two_dtypes concat.many_short_rows \
    row_outputs.each_output_gets_its_shape pairs.sums joins.the_catalogue_keeps_its_bounds \
    sort.every_loop_in_a_simulator
OCLGRIND_SAMPLED := ops gradient_ops scatter window sites nested index_ops uneven.a_matrix_times_a_vector uneven.a_matrix_times_a_matrix \
    scans.seeded scan_cases.compress random einsum attention cases.tiles_reach_back_to_the_start_of_a_sector

test-oclgrind:
	@scripts/setup oclgrind
	@$(MAKE) $(AGAIN) $(BUILD)/opkiln-tests
	$(IN_OCLGRIND) -- $(OCLGRIND_WHOLE) $(addprefix -,$(OCLGRIND_SAMPLED))
	$(IN_OCLGRIND) --sample 20 --seed 2 $(ARGS) $(OCLGRIND_SAMPLED)

ON_EACH_ISA := ops gradient_ops window nested cases indexing index_ops recurrences scans scan_cases random reduce uneven matmul.every_kernel epilogues \
    einsum sort.lengths_around_each_boundary sort.seeded_sizes attention

test-isas:
	@scripts/setup test
	@$(MAKE) $(AGAIN) $(BUILD)/opkiln-tests
	OPKILN_CPU_ISA=0 $(BUILD)/opkiln-tests --jobs $(JOBS) --devices cpu $(ON_EACH_ISA)
	OPKILN_CPU_ISA=1 $(BUILD)/opkiln-tests --jobs $(JOBS) --devices cpu $(ON_EACH_ISA)
	for isa in 0 1; do OPKILN_CPU_ISA=$$isa $(BUILD)/opkiln-tests --devices host cpu_products attention.threads_change_no_bit || exit; done
