TAKEOVER_CLASSES := build/takeover/classes

.PHONY: takeover

# Kafka Streams processes half of an input, and Millrace the rest.
takeover: $(TAKEOVER_CLASSES)
	MILLRACE_TEST_JAVA='$(CURDIR)/$(TAKEOVER_CLASSES):$(CURDIR)/$(KAFKA_LIBS)/*' $(WITH_KAFKA) go test -count=1 -v -run HalfInJava $(TESTFLAGS) ./internal/admin/takeover

$(TAKEOVER_CLASSES): internal/admin/takeover/java/Legacy.java $(KAFKA_LIBS)
	rm -rf $@ $@.partial
	javac -proc:none -cp '$(KAFKA_LIBS)/*' -d $@.partial $<
	mv $@.partial $@
