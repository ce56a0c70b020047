TAKEOVER_CLASSES := build/takeover/classes

.PHONY: takeover

# Kafka Streams processes half of an input, and Millrace the rest.
takeover: $(TAKEOVER_CLASSES) $(KAFKA_LIBS)
	MILLRACE_TEST_JAVA='$(CURDIR)/$(TAKEOVER_CLASSES):$(CURDIR)/$(DEFAULT_KAFKA_LIBS)/*' $(WITH_KAFKA) go test -count=1 -v -run HalfInJava $(TESTFLAGS) ./internal/admin/takeover

$(TAKEOVER_CLASSES): internal/admin/takeover/java/Legacy.java $(DEFAULT_KAFKA_LIBS)
	rm -rf $@ $@.partial
	javac -proc:none -cp '$(DEFAULT_KAFKA_LIBS)/*' -d $@.partial $<
	mv $@.partial $@
