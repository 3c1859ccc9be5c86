# make            the libraries; needs no Python and installs nothing
# make install, uninstall, dist        see packaging/rules.mk
# make gen        generated/ and docs/ops.md, from specs/
# make demo, test, test-full, lint     install what they lack, then run
# make bench      ARGS go to the benchmark, as they go to the test program for `make test`
# make tests      builds $(BUILD)/opkiln-tests only; SUITES="views cache" links just those

BUILD ?= build
CFLAGS ?=
JOBS ?= $(shell nproc)
PYTHON ?= $(firstword $(wildcard .venv/bin/python) python3)
SUITES ?= $(patsubst tests/test_%.c,%,$(wildcard tests/test_*.c))

VERSION := $(shell sed -n 's/^.define OKL_VERSION_[A-Z]* //p' include/opkiln/version.h | paste -sd.)
SONAME := libopkiln.so.$(firstword $(subst ., ,$(VERSION)))

files = $(sort $(shell find $(1) -name '$(2)' 2>/dev/null))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
# Targets that follow an install or `make gen` run in a new make, which sees the new files.
AGAIN = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS))

BASE = -std=c11 -Wall -Wextra -Wpedantic -Wshadow -Iinclude -Igenerated/include -fPIC \
       -ffp-contract=off -fno-math-errno -fno-trapping-math
OPTIMIZE = -O2
VISIBILITY = -fvisibility=hidden
INTERNAL = -D_GNU_SOURCE -Iruntime -Igenerated
TEST_FLAGS = $(INTERNAL) -Itests -I$(BUILD)/ops
LIBS = -lm -ldl -lpthread
# Flags that change results are dropped. In a link, some would make every app flush subnormals.
INEXACT = -ffast-math -funsafe-math-optimizations -fassociative-math -freciprocal-math \
          -fno-signed-zeros -ffinite-math-only -fno-honor-% -fapprox-func -ffp-contract=% \
          -ffp-model=% -ffp-eval-method=% -fdenormal-fp-math=% -fsingle-precision-constant \
          -mfpmath=387% -mfpmath=%387 -mfpmath=both -mdaz-ftz
exact = $(filter-out $(INEXACT),$(patsubst -Ofast,-O3,$(1)))
COMPILE = $(CC) $(BASE) $(OPTIMIZE) $(VISIBILITY) $(LOCAL) $(call exact,$(CPPFLAGS) $(CFLAGS)) \
          -MMD -MP -c $< -o $@
LINK = $(CC) $(call exact,$(CFLAGS) $(LDFLAGS)) -o $@

.DELETE_ON_ERROR:
.SUFFIXES:
.PHONY: all gen demo tests test test-full bench lint lint-now clean FORCE

all: $(BUILD)/libopkiln.so $(BUILD)/libopkiln.a

gen:
	$(PYTHON) -m gen

clean:
	rm -rf $(BUILD)

# The library

LIBRARY := $(call objects,$(call files,runtime generated,*.c))
EMBEDDED := $(patsubst generated/%.cu,$(BUILD)/embed/%.inc,$(call files,generated,*.cu)) \
            $(patsubst generated/%.cl,$(BUILD)/embed/%.inc,$(call files,generated,*.cl))

ON_CPU := $(call objects,$(addprefix runtime/,kernel/block.c kernel/convert.c families/map/cpu.c \
                                               families/window/reader.c))
$(BUILD)/obj/runtime/%.o $(BUILD)/obj/generated/loops/%.o: LOCAL = $(INTERNAL)
$(ON_CPU) $(BUILD)/obj/generated/ops/%.o $(BUILD)/ops/%.o: OPTIMIZE = -O3
$(BUILD)/obj/generated/sources.o: LOCAL = -I$(BUILD)/embed
$(BUILD)/obj/generated/sources.o: $(EMBEDDED)

$(BUILD)/obj/%.o: %.c $(BUILD)/flags
	@mkdir -p $(@D)
	@echo "cc $<"
	@$(COMPILE)

$(BUILD)/libopkiln.so: $(LIBRARY)
	@echo "link $@"
	@$(LINK) -shared -Wl,-soname,$(SONAME) -Wl,-z,nodelete $^ $(LIBS)
	@ln -sf libopkiln.so $(BUILD)/$(SONAME)

$(BUILD)/libopkiln.a: $(LIBRARY)
	@echo "ar $@"
	@rm -f $@ && $(AR) rcs $@ $^

EMBED = mkdir -p $(@D) && od -An -v -tu1 $< | sed 's/ *\([0-9][0-9]*\)/\1,/g' > $@
$(BUILD)/embed/%.inc: generated/%.cu
	@$(EMBED)
$(BUILD)/embed/%.inc: generated/%.cl
	@$(EMBED)

# Rewritten when the compiler or its flags change, so that every object is rebuilt.
$(BUILD)/flags: export FLAGS := $(CC) $(BASE) $(CPPFLAGS) $(CFLAGS)
$(BUILD)/flags: FORCE
	@mkdir -p $(@D)
	@echo '#include <xxhash.h>' | $(CC) $(CPPFLAGS) $(CFLAGS) -E -xc - >/dev/null 2>&1 || { \
	    echo "opkiln needs a C compiler and xxhash.h: install gcc and libxxhash-dev" \
	         "(xxhash-devel on Fedora)" >&2; exit 1; }
	@echo "$$FLAGS" | cmp -s - $@ || echo "$$FLAGS" > $@

# The ops of the tests and of the benchmark, built as an app builds its own

GENERATOR := $(call files,gen,*.py) $(call files,templates,*.j2) $(wildcard specs/*.ops) \
             include/opkiln/version.h

# Takes a prefix and spec files.
define OPS
$(BUILD)/ops/$(1).c: $(2) $(GENERATOR)
	@mkdir -p $$(@D)
	$$(PYTHON) -m gen $(2) --prefix $(1) -o $$(@D)
	@touch $$@
$(BUILD)/ops/$(1).h: $(BUILD)/ops/$(1).c ;
endef
$(eval $(call OPS,spec,$(wildcard tests/specs/*.ops)))
$(eval $(call OPS,ein,$(wildcard tests/specs/einsum/*.ops)))
$(eval $(call OPS,bench,$(wildcard bench/*.ops)))

$(BUILD)/ops/%.o: VISIBILITY =
$(BUILD)/ops/%.o: $(BUILD)/ops/%.c $(BUILD)/flags
	@echo "cc $<"
	@$(COMPILE)

# The demo

$(BUILD)/demo: $(call objects,examples/demo.c) $(BUILD)/libopkiln.a
	$(LINK) $^ $(LIBS)

demo:
	@scripts/setup demo
	@$(MAKE) $(AGAIN) gen
	@$(MAKE) $(AGAIN) all $(BUILD)/demo
	@$(BUILD)/demo

# The tests. Check is linked statically where it can be, so that the program runs on other machines.

static = $(firstword $(wildcard $(shell $(CC) -print-file-name=$(1:-l%=lib%.a))) $(1))
CHECK_LIBS = $(foreach flag,$(shell pkg-config --static --libs check), \
               $(if $(filter -lcheck% -lsubunit,$(flag)),$(call static,$(flag)),$(flag)))
SUITE_FILES := $(SUITES:%=tests/test_%.c)
SPEC_USERS := $(call objects,$(shell grep -l '"spec.h"' /dev/null $(SUITE_FILES)))

$(BUILD)/obj/tests/%.o: LOCAL = $(TEST_FLAGS)
$(SPEC_USERS): $(BUILD)/ops/spec.h
$(BUILD)/obj/tests/test_einsum.o: $(BUILD)/ops/ein.h

$(BUILD)/obj/tests/support.a: $(call objects,$(wildcard tests/support/*.c))
	@mkdir -p $(@D) && rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/opkiln-tests: $(call objects,$(wildcard tests/harness*.c) $(SUITE_FILES)) \
        $(if $(SPEC_USERS),$(BUILD)/ops/spec.o) $(if $(filter einsum,$(SUITES)),$(BUILD)/ops/ein.o) \
        $(BUILD)/obj/tests/support.a $(BUILD)/libopkiln.a FORCE
	@echo "link $@"
	@$(LINK) $(filter-out FORCE,$^) $(CHECK_LIBS) $(LIBS)

tests: $(BUILD)/opkiln-tests

# Percentages of the tests that compile kernels. ARGS="--sample 100" takes them all.
SAMPLE := --sample host=15,opencl=10

test test-full:
	@scripts/setup test
	@$(MAKE) $(AGAIN) all python tests $(EXAMPLES)
	@scripts/run-tests $(BUILD) $(if $(filter test-full,$@),--full,$(SAMPLE)) --jobs $(JOBS) $(ARGS)
	@$(if $(filter test-full,$@),$(MAKE) --no-print-directory test-intel test-aarch64)

# The benchmark

BENCH := $(call objects,$(wildcard bench/*.c))
$(BENCH): LOCAL = -D_GNU_SOURCE -I$(BUILD)/ops
$(BENCH): $(BUILD)/ops/bench.h

$(BUILD)/bench: $(BENCH) $(BUILD)/ops/bench.o $(BUILD)/libopkiln.a
	$(LINK) $^ $(LIBS)

$(BUILD)/libbench_ops.so: $(BUILD)/ops/bench.o $(BUILD)/libopkiln.so
	$(LINK) -shared $< -L$(BUILD) -lopkiln -Wl,-rpath,'$$ORIGIN' $(LIBS)

bench: $(BUILD)/bench $(BUILD)/libbench_ops.so
	$(BUILD)/bench $(ARGS)

# The linters, on everything that is written by hand

CLANG_FORMAT ?= $(shell command -v clang-format-14 || echo clang-format)
CLANG_TIDY ?= $(shell command -v clang-tidy-14 || echo clang-tidy)
WRITTEN = $(call files,include runtime cli python tests bench examples,*.[ch])
WRITTEN_CPP = $(call files,include tests,*.[ch]pp)

lint:
	@scripts/setup lint
	@$(MAKE) $(AGAIN) lint-now

lint-now: $(BUILD)/ops/spec.h $(BUILD)/ops/ein.h $(BUILD)/ops/bench.h
	@echo clang-format && $(CLANG_FORMAT) --dry-run --Werror $(WRITTEN) $(WRITTEN_CPP)
	@echo clang-tidy && printf '%s\n' $(filter %.c,$(WRITTEN)) | \
	    xargs -P $(JOBS) -I FILE $(CLANG_TIDY) --quiet FILE -- $(BASE) $(TEST_FLAGS) \
	    $(PYTHON_HEADERS) -fno-caret-diagnostics
	@$(CLANG_TIDY) --quiet --checks=-bugprone-reserved-identifier include/opkiln/opkiln.hpp -- \
	    -std=c++17 -Wall -Wextra -Iinclude -Igenerated/include -fno-caret-diagnostics
	shellcheck packaging/install packaging/dist scripts/setup scripts/run-* .ci/run
	$(PYTHON) -m ruff check
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m mypy --strict gen python/opkiln packaging/wheel.py bench

include $(wildcard */rules.mk */*/rules.mk)

-include $(call files,$(BUILD)/obj $(BUILD)/ops,*.d)
