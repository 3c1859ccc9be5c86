# make fuzz           random specs against the model; ARGS go to tests/gen/fuzz/__main__.py
# make fuzz-parser    damaged specs; ARGS go to tests/gen/damage.py

.PHONY: fuzz fuzz-parser

$(BUILD)/libfake_gpu.so: $(call objects,tests/gen/fuzz/fake_gpu.c tests/support/fake_cuda.c \
                                        tests/support/fake_nvrtc.c) $(LIBRARY)
	@echo "link $@"
	@$(LINK) -shared -Wl,-Bsymbolic $(if $(findstring -fsanitize,$(CFLAGS)),,-z defs) $^ $(LIBS)

tests: $(BUILD)/libfake_gpu.so

fuzz: $(BUILD)/libopkiln.so $(BUILD)/libfake_gpu.so
	OPKILN_BUILD=$(BUILD) OPKILN_CACHE_DIR= PYTHONPATH=python:tests/gen $(PYTHON) -m fuzz $(ARGS)

fuzz-parser:
	PYTHONPATH=. $(PYTHON) tests/gen/damage.py $(ARGS)
