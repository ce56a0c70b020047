# The release whose work today's code must be able to finish.
UPGRADE_FROM := f8908f733fc72d37b6fa6df40a41b2a276c6e2d2
UPGRADE_DIR := build/upgrade
UPGRADE_TREE := $(UPGRADE_DIR)/$(UPGRADE_FROM)
SEED ?= 1
# Extra flags, as in `make upgrade UPGRADEFLAGS='-test.run Beside'`.
UPGRADEFLAGS :=

.PHONY: upgrade upgrade-programs

# The tests run as a program of their own, so that their verdict is the last line.
upgrade: upgrade-programs $(KAFKA_LIBS)
	@$(WITH_KAFKA) $(UPGRADE_DIR)/upgrade.test -test.v -test.parallel 4 -test.timeout 15m \
		-programs "$(CURDIR)/$(UPGRADE_DIR)" -seed $(SEED) $(UPGRADEFLAGS)

# One source, built in the release's module and in today's.
upgrade-programs: $(UPGRADE_TREE)
	rm -rf $(UPGRADE_TREE)/upgradeapp
	cp -R internal/test/upgrade/app $(UPGRADE_TREE)/upgradeapp
	go build -C $(UPGRADE_TREE) -buildvcs=false -o ../old ./upgradeapp
	go build -o $(UPGRADE_DIR)/new ./internal/test/upgrade/app
	go test -c -o $(UPGRADE_DIR)/upgrade.test ./internal/test/upgrade

# A shallow clone lacks the commit, and fetches it.
$(UPGRADE_TREE):
	@git cat-file -e '$(UPGRADE_FROM)^{commit}' 2>/dev/null || git fetch --no-tags origin $(UPGRADE_FROM) || { \
		echo 'make upgrade builds the release from commit $(UPGRADE_FROM), which is neither in this checkout' \
			'nor to be had from its origin: run it in a git clone with the full history' >&2; exit 2; }
	rm -rf $@.partial
	mkdir -p $@.partial
	git archive -o $@.tar $(UPGRADE_FROM)
	tar -xf $@.tar -C $@.partial
	rm $@.tar
	mv $@.partial $@
