# make accuracy          every float op against MPFR; ARGS go to python -m accuracy
# make accuracy-quick    the part that CI runs
# make accuracy-fused    attention beside PyTorch's fused kernel; PYTHON must have PyTorch

.PHONY: accuracy accuracy-quick accuracy-now accuracy-fused

$(BUILD)/libexact.so: $(call objects,tests/accuracy/exact.c)
	@echo "link $@"
	@$(LINK) -shared $^ -lmpfr

accuracy accuracy-quick:
	@scripts/setup accuracy
	@$(MAKE) $(AGAIN) accuracy-now $(if $(filter %-quick,$@),ARGS="--devices cpu --inputs 8192")

accuracy-now: $(BUILD)/libopkiln.so $(BUILD)/libexact.so
	OPKILN_BUILD=$(BUILD) $(PYTHON) -m pytest -q tests/accuracy
	OPKILN_BUILD=$(BUILD) PYTHONPATH=python:tests $(PYTHON) -m accuracy --jobs $(JOBS) $(ARGS)

accuracy-fused: $(BUILD)/libopkiln.so
	OPKILN_BUILD=$(BUILD) PYTHONPATH=python:tests $(PYTHON) -m accuracy.fused $(ARGS)
