# make examples       build/demo, build/heat, build/cg, build/kmeans, build/llama and build/train
# make llama          fetches SmolLM2 and asks it PROMPT; ARGS go to build/llama
# make check-llama    compares build/llama with the transformers library, in f32

.PHONY: examples llama llama-now check-llama

packages_of_llama = jansson libpcre2-8
packages_of_heat = ompi-c
packages_of_train = ompi-c
headers_of = $(if $(1),$(patsubst -I%,-isystem %,$(shell pkg-config --silence-errors --cflags $(1))))

define EXAMPLE
$(call OPS,$(1),examples/$(1)/$(1).ops)

$(BUILD)/obj/examples/$(1)/%.o: LOCAL = -D_GNU_SOURCE -I$(BUILD)/ops \
                                        $$(call headers_of,$(packages_of_$(1)))
$(call objects,$(wildcard examples/$(1)/*.c)): $(BUILD)/ops/$(1).h
$(BUILD)/$(1): $(call objects,$(wildcard examples/$(1)/*.c)) $(BUILD)/ops/$(1).o $(BUILD)/libopkiln.a
	@echo "link $$@"
	@$$(LINK) $$(filter %.o,$$^) $(BUILD)/libopkiln.a \
	    $(if $(packages_of_$(1)),$$(shell pkg-config --libs $(packages_of_$(1)))) $(LIBS)

lint-now: $(BUILD)/ops/$(1).h
lint-now: TEST_FLAGS += $$(call headers_of,$(packages_of_$(1)))
endef
$(foreach name,cg heat kmeans llama train,$(eval $(call EXAMPLE,$(name))))

$(BUILD)/obj/examples/shared/%.o: LOCAL = -D_GNU_SOURCE
$(BUILD)/llama $(BUILD)/train: $(call objects,examples/shared/program.c)

# examples/outside has its own build; the linter needs only its header.
$(eval $(call OPS,my,$(wildcard examples/outside/*.ops)))
lint-now: $(BUILD)/ops/my.h

EXAMPLES = $(addprefix $(BUILD)/,demo cg heat kmeans llama train)

examples:
	@scripts/setup examples
	@$(MAKE) $(AGAIN) $(EXAMPLES)

# The folder of the model, which is fetched into Hugging Face's own cache unless MODEL names one.
FOLDER = "$${MODEL:-$$($(PYTHON) examples/llama/fetch.py)}"

llama:
	@scripts/setup llama
	@$(MAKE) $(AGAIN) llama-now

llama-now: export PROMPT ?= What is a kiln?
llama-now: $(BUILD)/llama
	@chat=$$(printf '<|im_start|>user\n%s<|im_end|>\n<|im_start|>assistant\n.' "$$PROMPT") && \
	    folder=$(FOLDER) && $(BUILD)/llama $(ARGS) -- "$$folder" "$${chat%.}"

check-llama: $(BUILD)/llama
	folder=$(FOLDER) && $(PYTHON) examples/llama/compare.py --program $< $(ARGS) -- "$$folder"
