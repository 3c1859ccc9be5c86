# make install, uninstall     take PREFIX, LIBDIR (a folder under it) and DESTDIR
# make dist                   $(BUILD)/opkiln-VERSION.tar.gz, the source

.PHONY: install uninstall dist

# The opkiln command looks for the generator beside itself.
all: $(BUILD)/opkiln-gen
$(BUILD)/opkiln-gen:
	@mkdir -p $(@D) && ln -sfr scripts/run-gen $@

# The paths reach the script through the environment, so that no shell splits them.
install:
	@$(MAKE) $(AGAIN) all
	@packaging/install install $(BUILD) $(VERSION)

uninstall:
	@packaging/install uninstall

dist:
	@mkdir -p $(BUILD)
	@packaging/dist $(BUILD) opkiln-$(VERSION)
