import java.util.Collections;
import java.util.List;
import java.util.regex.Pattern;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.kstream.Branched;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.KGroupedStream;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Repartitioned;

/** The twin of steps_stream.go. */
final class StreamSteps {
    static boolean add(Program p, String step) {
        return plain(p, step) || imitated(p, step) || aggregate(p, step);
    }

    private static boolean plain(Program p, String step) {
        switch (step) {
            case "stream" -> p.push(p.builder.stream(p.word(0)));
            case "streamAll" -> p.push(p.builder.stream(List.of(p.word(0), p.word(1))));
            case "streamPattern" -> p.push(p.builder.stream(Pattern.compile(p.word(0) + "|" + p.word(1))));
            case "streamDated" -> p.push(p.builder.stream(p.word(0), Consumed.with((r, partitionTime) -> r.timestamp() - 7)));
            case "to" -> p.stream().to(p.word(0));
            case "toEach" -> p.stream().to((k, v, context) -> v == null || Program.keep(v) ? "out" : "out-b");
            case "merge" -> {
                KStream<String, String> second = p.stream();
                p.push(p.stream().merge(second));
            }
            case "repartition" -> p.push(p.stream().repartition(Repartitioned.as(p.name)));
            case "withKeys" -> p.push(p.stream().filter((k, v) -> k != null));
            case "peek" -> p.push(p.stream().peek((k, v) -> { }));
            case "filterRecords" -> p.push(p.stream().filter((k, v) -> k == null || v != null && Program.keep(v)));
            case "mapRecords" -> p.push(p.stream().map((k, v) -> KeyValue.pair(v, k)));
            case "mapRecordValues" -> p.push(p.stream().mapValues((k, v) -> v == null ? "none" : Program.erases(v) ? null : k + "." + v));
            case "flatMapRecords" -> p.push(p.stream().flatMap((k, v) -> List.of(KeyValue.pair(k, v), KeyValue.pair(v, k))));
            default -> {
                return false;
            }
        }
        return true;
    }

    /** These functions treat a tombstone as Millrace's steps do without calling theirs. */
    private static boolean imitated(Program p, String step) {
        switch (step) {
            case "filter" -> p.push(p.stream().filter((k, v) -> v == null || Program.keep(v)));
            case "mapValues" -> p.push(p.stream().mapValues(v -> v == null ? null : v + "'"));
            case "mapValuesOrNull" -> p.push(p.stream().mapValues((k, v) -> v == null || Program.erases(v) ? null : v + Program.orEmpty(k)));
            case "flatMapValues" -> p.push(p.stream().flatMapValues(v -> v == null ? Collections.singletonList(null) : characters(v)));
            case "selectKey" -> p.push(values(p).selectKey((k, v) -> Program.letter(v)));
            case "map" -> p.push(values(p).map((k, v) -> KeyValue.pair(Program.letter(v), v + Program.orEmpty(k))));
            case "flatMap" -> p.push(values(p).flatMap((k, v) -> characters(v).stream().map(c -> KeyValue.pair(c, v)).toList()));
            case "groupValues" -> p.push(values(p).groupByKey());
            case "groupBy" -> p.push(values(p).groupBy((k, v) -> Program.letter(v), Grouped.with(Serdes.String(), Serdes.String())));
            case "branch" -> p.stream().split()
                .branch((k, v) -> v != null && v.startsWith("a"), Branched.withConsumer(p::push))
                .branch((k, v) -> v != null && v.length() < 3, Branched.withConsumer(p::push))
                .defaultBranch(Branched.withConsumer(p::push));
            default -> {
                return false;
            }
        }
        return true;
    }

    private static boolean aggregate(Program p, String step) {
        if (step.equals("groupByKey")) {
            p.push(p.stream().groupByKey());
            return true;
        }
        if (!(p.top() instanceof KGroupedStream)) {
            return false;
        }
        switch (step) {
            case "count" -> p.push(grouped(p).count(p.countStore()).mapValues(n -> n.toString()));
            case "reduce" -> p.push(grouped(p).reduce(Program::reduce, p.store()));
            case "reduceOrNull" -> p.push(grouped(p).reduce((acc, v) -> Program.erases(v) ? null : Program.reduce(acc, v), p.store()));
            case "aggregate" -> p.push(grouped(p).aggregate(() -> "0", Program::add, p.store()));
            case "aggregateOrNull" -> p.push(grouped(p).aggregate(() -> "0", Program::addOrNull, p.store()));
            default -> {
                return false;
            }
        }
        return true;
    }

    static KGroupedStream<String, String> grouped(Program p) {
        return p.pop();
    }

    private static KStream<String, String> values(Program p) {
        return p.stream().filter((k, v) -> v != null);
    }

    private static List<String> characters(String value) {
        return value.chars().mapToObj(Character::toString).toList();
    }
}
