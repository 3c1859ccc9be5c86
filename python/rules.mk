# make python     the compiled parts of the Python package, which pip asks for. It needs Python.h.

.PHONY: python

PYTHON_INCLUDE ?= $$($(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("include"))')
PYTHON_HEADERS = -isystem "$(PYTHON_INCLUDE)"
NATIVE := $(call objects,$(wildcard python/native/*.c))
$(NATIVE): LOCAL = $(PYTHON_HEADERS)
$(NATIVE): | python-headers

.PHONY: python-headers
python-headers:
	@test -f "$(PYTHON_INCLUDE)/Python.h" || { \
	    echo "opkiln's Python package needs Python.h: install python3-dev" \
	         "(python3-devel on Fedora)" >&2; exit 1; }

# It finds the library beside itself.
$(BUILD)/_native.abi3.so: $(NATIVE) $(BUILD)/libopkiln.so
	@echo "link $@"
	@$(LINK) -shared $(NATIVE) -L$(BUILD) -lopkiln -Wl,-rpath,'$$ORIGIN' $(LIBS)

python: $(BUILD)/_native.abi3.so $(BUILD)/opkiln
