# The opkiln command. It exports the library's symbols, for the libraries of ops that it loads.

COMMAND := $(call objects,$(wildcard cli/*.c))
$(COMMAND): LOCAL = $(INTERNAL)

$(BUILD)/opkiln: $(COMMAND) $(LIBRARY)
	@echo "link $@"
	@$(LINK) -rdynamic $^ $(LIBS)

all: $(BUILD)/opkiln
