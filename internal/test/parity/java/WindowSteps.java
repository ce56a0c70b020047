import java.time.Duration;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.kstream.CogroupedKStream;
import org.apache.kafka.streams.kstream.EmitStrategy;
import org.apache.kafka.streams.kstream.KGroupedStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.SessionWindowedCogroupedKStream;
import org.apache.kafka.streams.kstream.SessionWindowedKStream;
import org.apache.kafka.streams.kstream.SessionWindows;
import org.apache.kafka.streams.kstream.SlidingWindows;
import org.apache.kafka.streams.kstream.Suppressed;
import org.apache.kafka.streams.kstream.Suppressed.BufferConfig;
import org.apache.kafka.streams.kstream.TimeWindowedCogroupedKStream;
import org.apache.kafka.streams.kstream.TimeWindowedKStream;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.Windowed;
import org.apache.kafka.streams.kstream.WindowedSerdes;

/** The twin of steps_window.go. */
final class WindowSteps {
    static boolean add(Program p, String step) {
        switch (step) {
            case "cogroup" -> {
                KGroupedStream<String, String> second = p.pop(), first = p.pop();
                p.push(first.<String>cogroup(Program::add).cogroup(second, (k, v, acc) -> acc + "*" + v));
            }
            case "tumbling" -> timeWindows(p, TimeWindows.ofSizeAndGrace(p.span(0), p.span(1)));
            case "hopping" -> timeWindows(p, TimeWindows.ofSizeAndGrace(p.span(0), p.span(1)).advanceBy(p.span(2)));
            case "sliding" -> {
                SlidingWindows windows = SlidingWindows.ofTimeDifferenceAndGrace(p.span(0), p.span(1));
                p.push(cogrouped(p) ? cogroup(p).windowedBy(windows) : StreamSteps.grouped(p).windowedBy(windows));
            }
            case "sessions" -> {
                SessionWindows sessions = SessionWindows.ofInactivityGapAndGrace(p.span(0), p.span(1));
                p.push(cogrouped(p) ? cogroup(p).windowedBy(sessions) : StreamSteps.grouped(p).windowedBy(sessions));
            }
            case "javaRetains" -> p.retention = p.span(0).plusMillis(1);
            case "count", "reduce", "aggregate", "aggregateOrNull" -> aggregate(p, step);
            case "suppress" -> {
                KTable<Object, Object> table = p.pop();
                Duration wait = p.span(0);
                p.push(table.suppress(p.has(1)
                    ? Suppressed.untilTimeLimit(wait, BufferConfig.maxRecords(Long.parseLong(p.word(1))).emitEarlyWhenFull())
                    : Suppressed.untilTimeLimit(wait, BufferConfig.unbounded())));
            }
            case "toWindows" -> write(p, new WindowedSerdes.TimeWindowedSerde<>(Serdes.String(), 1));
            case "toSessions" -> write(p, new WindowedSerdes.SessionWindowedSerde<>(Serdes.String()));
            case "mapWindows" -> p.push(windowed(p).toStream().filter((w, v) -> v != null)
                .map((w, v) -> KeyValue.pair(w.key() + "@" + w.window().start() + "/" + w.window().end(), v)));
            default -> {
                return false;
            }
        }
        return true;
    }

    private static void timeWindows(Program p, TimeWindows windows) {
        p.push(cogrouped(p) ? cogroup(p).windowedBy(windows) : StreamSteps.grouped(p).windowedBy(windows));
    }

    /** Final results come from the emit strategy with "final", and from a buffer with "suppressed". */
    private static void aggregate(Program p, String step) {
        if (cogrouped(p)) {
            p.push(cogroup(p).aggregate(() -> "0", p.store()));
            return;
        }
        String mode = p.has(0) ? p.word(0) : "";
        EmitStrategy emit = mode.equals("final") ? EmitStrategy.onWindowClose() : EmitStrategy.onWindowUpdate();
        KTable<Windowed<String>, ?> table;
        if (p.top() instanceof TimeWindowedKStream) {
            TimeWindowedKStream<String, String> in = p.<TimeWindowedKStream<String, String>>pop().emitStrategy(emit);
            table = switch (step) {
                case "count" -> in.count(p.countStore());
                case "reduce" -> in.reduce(Program::reduce, p.store());
                case "aggregate" -> in.aggregate(() -> "0", Program::add, p.store());
                default -> in.aggregate(() -> "0", Program::addOrNull, p.store());
            };
        } else if (p.top() instanceof SessionWindowedKStream) {
            p.needsRocksDB = mode.equals("final"); // In memory, sessions that end together leave in another order.
            SessionWindowedKStream<String, String> in = p.<SessionWindowedKStream<String, String>>pop().emitStrategy(emit);
            table = switch (step) {
                case "count" -> in.count(p.countStore());
                case "reduce" -> in.reduce(Program::reduce, p.store());
                case "aggregate" -> in.aggregate(() -> "0", Program::add, WindowSteps::merge, p.store());
                default -> in.aggregate(() -> "0", Program::addOrNull, WindowSteps::merge, p.store());
            };
        } else if (p.top() instanceof TimeWindowedCogroupedKStream) {
            table = p.<TimeWindowedCogroupedKStream<String, String>>pop().aggregate(() -> "0", p.store());
        } else {
            table = p.<SessionWindowedCogroupedKStream<String, String>>pop().aggregate(() -> "0", WindowSteps::merge, p.store());
        }
        p.push(mode.equals("suppressed") ? table.suppress(Suppressed.untilWindowCloses(BufferConfig.unbounded())) : table);
    }

    private static String merge(String key, String acc, String other) {
        return acc + "(" + other + ")";
    }

    private static void write(Program p, Serde<Windowed<String>> keys) {
        windowed(p).toStream().to(p.word(0), Produced.with(keys, Serdes.String()));
    }

    private static KTable<Windowed<String>, String> windowed(Program p) {
        return p.<KTable<Windowed<String>, Object>>pop().mapValues(value -> value.toString());
    }

    private static boolean cogrouped(Program p) {
        return p.top() instanceof CogroupedKStream;
    }

    private static CogroupedKStream<String, String> cogroup(Program p) {
        return p.pop();
    }
}
