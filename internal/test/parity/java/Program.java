import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.TopologyConfig;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.processor.StateStore;

/** Turns a program into a topology, as program.go does. */
final class Program {
    final StreamsBuilder builder;
    final boolean inMemory;
    /** The name of the current step, and of its store. */
    String name;

    /** If set, it replaces the default retention of window and session stores. */
    Duration retention;
    /** Set where in-memory stores would give other results than the default ones. */
    boolean needsRocksDB;

    private final Deque<Object> stack = new ArrayDeque<>();
    private String[] words;

    Program(Properties config, boolean inMemory) {
        Properties complete = new Properties();
        complete.putAll(config);
        complete.put("bootstrap.servers", "unused.invalid:1");
        this.builder = new StreamsBuilder(new TopologyConfig(new StreamsConfig(complete)));
        this.inMemory = inMemory;
    }

    Topology build(String program) {
        int index = 0;
        for (String step : program.split(" ")) {
            name = "s" + index++;
            words = step.split(":");
            if (!(stackStep(words[0]) || StreamSteps.add(this, words[0]) || TableSteps.add(this, words[0])
                || JoinSteps.add(this, words[0]) || WindowSteps.add(this, words[0]) || ProcessorSteps.add(this, words[0]))) {
                throw new IllegalArgumentException("unknown step " + step);
            }
        }
        return builder.build();
    }

    private boolean stackStep(String step) {
        switch (step) {
            case "dup" -> push(stack.peek());
            case "swap" -> {
                Object top = pop(), below = pop();
                push(top);
                push(below);
            }
            default -> {
                return false;
            }
        }
        return true;
    }

    void push(Object value) {
        stack.push(value);
    }

    @SuppressWarnings("unchecked")
    <T> T pop() {
        return (T) stack.pop();
    }

    Object top() {
        return stack.peek();
    }

    KStream<String, String> stream() {
        return pop();
    }

    KTable<String, String> table() {
        return pop();
    }

    boolean has(int arg) {
        return arg + 1 < words.length;
    }

    String word(int arg) {
        return words[arg + 1];
    }

    Duration span(int arg) {
        return Duration.ofMillis(Long.parseLong(word(arg)));
    }

    <S extends StateStore> Materialized<String, String, S> store() {
        return materialized(Serdes.String());
    }

    <S extends StateStore> Materialized<String, Long, S> countStore() {
        return materialized(Serdes.Long());
    }

    private <V, S extends StateStore> Materialized<String, V, S> materialized(Serde<V> values) {
        Materialized<String, V, S> store = Materialized.<String, V, S>as(name).withKeySerde(Serdes.String()).withValueSerde(values);
        if (retention != null) {
            store.withRetention(retention);
        }
        if (needsRocksDB) {
            store.withStoreType(Materialized.StoreType.ROCKS_DB);
        }
        return store;
    }

    /** A null key reaches a Go function as the empty string. */
    static String orEmpty(String key) {
        return key == null ? "" : key;
    }

    static String letter(String value) {
        return value.isEmpty() ? "" : value.substring(0, 1);
    }

    static boolean keep(String value) {
        return !value.startsWith("b");
    }

    /** Functions that can return null do so for these values. */
    static boolean erases(String value) {
        return value.startsWith("x");
    }

    static String reduce(String acc, String value) {
        return acc + "+" + value;
    }

    static String add(String key, String value, String acc) {
        return acc + "+" + key + "." + value;
    }

    static String addOrNull(String key, String value, String acc) {
        return erases(value) ? null : add(key, value, acc);
    }
}
