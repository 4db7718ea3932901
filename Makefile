BUILD ?= build
FUZZ_SECONDS ?= 600
INSTALL := scripts/install-packages

.PHONY: all demo test fuzz lint bench install deb clean

all:
	@$(INSTALL) packages/build*.txt
	@test -e $(BUILD)/build.ninja || meson setup $(BUILD)
	@ninja -C $(BUILD)

demo: all
	@$(INSTALL) packages/demo.txt
	@scripts/demo $(BUILD)

.PHONY: with-tests
with-tests:
	@$(INSTALL) packages/build*.txt packages/test*.txt
	@test -e $(BUILD)/build.ninja || meson setup $(BUILD)
	@scripts/unpack-package nginx $(BUILD)/unpacked
	@meson configure $(BUILD) -Dtests=true -Dwerror=true
	@ninja -C $(BUILD)

.PHONY: arm64
arm64:
	@$(INSTALL) packages/build*.txt packages/test-import.txt
	@scripts/build-arm64 $(BUILD)/arm64

test: with-tests $(if $(filter x86_64,$(shell uname -m)),arm64)
	@scripts/run-tests $(BUILD)
	@scripts/sanitize $(BUILD)
	@scripts/find-races $(BUILD)

fuzz: with-tests
	@scripts/sanitize $(BUILD) $(FUZZ_SECONDS) $(FUZZ)

lint: with-tests
	@$(INSTALL) packages/lint*.txt
	@scripts/lint $(BUILD)

bench: with-tests
	@tests/bench/run $(BUILD) $(BENCH)

install: all
	@meson install -C $(BUILD) --quiet

deb:
	@$(INSTALL) packages/build*.txt packages/deb.txt
	@scripts/make-deb $(BUILD)/deb

clean:
	rm -rf $(BUILD)
