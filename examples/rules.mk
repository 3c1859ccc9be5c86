# make examples                   build/demo, build/heat, build/cg, build/kmeans and build/gpt2
# make check-gpt2 MODEL=FOLDER    compares build/gpt2 with the transformers library

.PHONY: examples check-gpt2

packages_of_gpt2 = jansson libpcre2-8
packages_of_heat = ompi-c
headers_of = $(if $(1),$(patsubst -I%,-isystem %,$(shell pkg-config --silence-errors --cflags $(1))))

define EXAMPLE
$(call OPS,$(1),examples/$(1)/$(1).ops)

$(BUILD)/obj/examples/$(1)/%.o: LOCAL = -D_GNU_SOURCE -I$(BUILD)/ops \
                                        $$(call headers_of,$(packages_of_$(1)))
$(call objects,$(wildcard examples/$(1)/*.c)): $(BUILD)/ops/$(1).h
$(BUILD)/$(1): $(call objects,$(wildcard examples/$(1)/*.c)) $(BUILD)/ops/$(1).o $(BUILD)/libopkiln.a
	@echo "link $$@"
	@$$(LINK) $$^ $(if $(packages_of_$(1)),$$(shell pkg-config --libs $(packages_of_$(1)))) $(LIBS)

lint-now: $(BUILD)/ops/$(1).h
lint-now: TEST_FLAGS += $$(call headers_of,$(packages_of_$(1)))
endef
$(foreach name,cg gpt2 heat kmeans,$(eval $(call EXAMPLE,$(name))))

# examples/outside has its own build; the linter needs only its header.
$(eval $(call OPS,my,$(wildcard examples/outside/*.ops)))
lint-now: $(BUILD)/ops/my.h

EXAMPLES = $(addprefix $(BUILD)/,demo cg gpt2 heat kmeans)

examples:
	@scripts/setup examples
	@$(MAKE) $(AGAIN) $(EXAMPLES)

check-gpt2: examples
	$(PYTHON) examples/gpt2/compare.py --program $(BUILD)/gpt2 $(ARGS) -- "$$MODEL"
