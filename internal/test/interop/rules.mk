INTEROP_VENV := build/interop/venv
INTEROP := go test -count=1 -v ./internal/test/interop -run WithConfluent -python "$(CURDIR)/$(INTEROP_VENV)/bin/python"

.PHONY: interop record-interop

# Needs Python 3 with its venv module.
interop: $(INTEROP_VENV)/installed
	$(INTEROP) $(TESTFLAGS)

# Rewrites the exchange that `make test` replays. Run it after changing a case.
record-interop: $(INTEROP_VENV)/installed
	$(INTEROP) -record

$(INTEROP_VENV)/installed: internal/test/interop/requirements.txt
	python3 -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	touch $@
