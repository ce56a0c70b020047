import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.streams.kstream.Windowed;
import org.apache.kafka.streams.kstream.internals.SessionWindow;
import org.apache.kafka.streams.processor.PunctuationType;
import org.apache.kafka.streams.processor.Punctuator;
import org.apache.kafka.streams.processor.StateStore;
import org.apache.kafka.streams.processor.api.ContextualFixedKeyProcessor;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.processor.api.RecordMetadata;
import org.apache.kafka.streams.state.KeyValueIterator;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.SessionStore;
import org.apache.kafka.streams.state.StoreBuilder;
import org.apache.kafka.streams.state.Stores;
import org.apache.kafka.streams.state.VersionedKeyValueStore;
import org.apache.kafka.streams.state.VersionedRecord;
import org.apache.kafka.streams.state.WindowStore;

/** The twin of steps_processor.go. */
final class ProcessorSteps {
    /** Writes a record to a store, and returns what it then reads there. */
    interface Probe<S> {
        String apply(S store, Record<String, String> r);
    }

    static boolean add(Program p, String step) {
        switch (step) {
            case "metadata" -> p.push(p.stream().processValues(Metadata::new));
            case "punctuateStream" -> punctuate(p, PunctuationType.STREAM_TIME);
            case "punctuateWall" -> punctuate(p, PunctuationType.WALL_CLOCK_TIME);
            case "keyValueStore" -> probe(p, Stores.keyValueStoreBuilder(
                p.inMemory ? Stores.inMemoryKeyValueStore(p.name) : Stores.persistentKeyValueStore(p.name), Serdes.String(), Serdes.String()),
                ProcessorSteps::keyValue);
            case "windowStore" -> {
                Duration size = p.span(0), retention = p.span(1);
                probe(p, Stores.windowStoreBuilder(p.inMemory
                    ? Stores.inMemoryWindowStore(p.name, retention, size, false)
                    : Stores.persistentWindowStore(p.name, retention, size, false), Serdes.String(), Serdes.String()),
                    (store, r) -> window(store, r, size.toMillis()));
            }
            case "sessionStore" -> probe(p, Stores.sessionStoreBuilder(
                p.inMemory ? Stores.inMemorySessionStore(p.name, p.span(0)) : Stores.persistentSessionStore(p.name, p.span(0)), Serdes.String(), Serdes.String()),
                ProcessorSteps::session);
            case "versionedStore" -> probe(p, Stores.versionedKeyValueStoreBuilder(
                Stores.persistentVersionedKeyValueStore(p.name, p.span(0)), Serdes.String(), Serdes.String()), ProcessorSteps::versioned);
            default -> {
                return false;
            }
        }
        return true;
    }

    private static final class Metadata extends ContextualFixedKeyProcessor<String, String, String> {
        @Override
        public void process(FixedKeyRecord<String, String> r) {
            RecordMetadata from = context().recordMetadata().orElseThrow();
            String seen = from.topic() + " " + from.partition() + " " + from.offset() + " " + context().currentStreamTimeMs();
            context().forward(r.withValue(seen).withTimestamp(r.timestamp() + 1));
        }
    }

    private static void punctuate(Program p, PunctuationType type) {
        Duration interval = p.span(0);
        Instant start = p.has(1) ? Instant.EPOCH.plus(p.span(1)) : null;
        p.push(p.stream().process(() -> new ContextualProcessor<String, String, String, String>() {
            @Override
            public void init(ProcessorContext<String, String> context) {
                super.init(context);
                Punctuator tick = now -> context.forward(new Record<>("tick", "", now));
                if (start == null) {
                    context.schedule(interval, type, tick);
                } else {
                    context.schedule(start, interval, type, tick);
                }
            }

            @Override
            public void process(Record<String, String> r) {
                context().forward(r);
            }
        }));
    }

    private static <S extends StateStore> void probe(Program p, StoreBuilder<S> store, Probe<S> probe) {
        p.builder.addStateStore(store);
        p.push(p.stream().process(() -> new ContextualProcessor<String, String, String, String>() {
            @Override
            public void process(Record<String, String> r) {
                if (r.key() != null) {
                    context().forward(r.withValue(probe.apply(context().getStateStore(store.name()), r)));
                }
            }
        }, store.name()));
    }

    private static String keyValue(KeyValueStore<String, String> store, Record<String, String> r) {
        String old = store.get(r.key());
        store.put(r.key(), r.value());
        return old + list(store.all(), k -> k) + list(store.reverseRange("a", "aa"), k -> k) + list(store.prefixScan("a", new StringSerializer()), k -> k);
    }

    private static String window(WindowStore<String, String> store, Record<String, String> r, long size) {
        long start = r.timestamp() - r.timestamp() % size;
        String old = store.fetch(r.key(), start);
        store.put(r.key(), r.value(), start);
        Instant first = Instant.ofEpochMilli(Math.max(0, start - 2 * size)), last = Instant.ofEpochMilli(start + size);
        return old + list(store.backwardFetch(r.key(), first, last), at -> r.key() + "@" + at + "/" + (at + size))
            + sorted(store.fetchAll(first, last));
    }

    private static String session(SessionStore<String, String> store, Record<String, String> r) {
        long end = r.timestamp(), start = end - end % 3;
        String old = store.fetchSession(r.key(), start, end);
        store.put(new Windowed<>(r.key(), new SessionWindow(start, end)), r.value());
        return old + sorted(store.findSessions(r.key(), Math.max(0, start - 4), end + 4));
    }

    private static String versioned(VersionedKeyValueStore<String, String> store, Record<String, String> r) {
        boolean stored = store.put(r.key(), r.value(), r.timestamp()) != VersionedKeyValueStore.PUT_RETURN_CODE_NOT_PUT;
        return stored + version(store.get(r.key())) + version(store.get(r.key(), Math.max(0, r.timestamp() - 2)));
    }

    private static String version(VersionedRecord<String> version) {
        return version == null ? " null" : " " + version.value() + "@" + version.timestamp();
    }

    private static <K> List<String> entries(KeyValueIterator<K, String> iterator, Function<K, String> key) {
        try (iterator) {
            List<String> entries = new ArrayList<>();
            iterator.forEachRemaining(entry -> entries.add(key.apply(entry.key) + "=" + entry.value));
            return entries;
        }
    }

    private static <K> String list(KeyValueIterator<K, String> iterator, Function<K, String> key) {
        return " " + String.join(",", entries(iterator, key));
    }

    /** For iterators whose order Kafka Streams leaves to the kind of store. */
    private static String sorted(KeyValueIterator<Windowed<String>, String> iterator) {
        List<String> entries = entries(iterator, w -> w.key() + "@" + w.window().start() + "/" + w.window().end());
        entries.sort(null);
        return " " + String.join(",", entries);
    }
}
