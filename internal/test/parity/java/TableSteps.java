import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.KGroupedTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/** The twin of steps_table.go. */
final class TableSteps {
    static boolean add(Program p, String step) {
        switch (step) {
            case "table" -> p.push(p.builder.table(p.word(0), store(p, 1)));
            case "global" -> p.push(p.builder.globalTable(p.word(0), p.store()));
            case "toTable" -> p.push(p.stream().toTable(store(p, 0)));
            case "toStream" -> p.push(p.table().toStream());
            case "filterRows" -> p.push(p.table().filter((k, v) -> Program.keep(v)));
            case "filterRowsStored" -> p.push(p.table().filter((k, v) -> Program.keep(v), p.store()));
            case "mapRows" -> p.push(p.table().mapValues(v -> v + "'"));
            case "mapRowsStored" -> p.push(p.table().mapValues(v -> v + "'", p.store()));
            case "mapRowsOrNull" -> p.push(p.table().mapValues((k, v) -> Program.erases(v) ? null : v + k));
            case "regroup" -> p.push(p.table().groupBy(
                (k, v) -> KeyValue.pair(Program.erases(v) ? null : Program.letter(v), v + k), Grouped.with(Serdes.String(), Serdes.String())));
            case "countRows" -> p.push(grouped(p).count(p.countStore()).mapValues(n -> n.toString()));
            case "reduceRows" -> p.push(grouped(p).reduce(Program::reduce, (acc, v) -> acc + "-" + v, p.store()));
            case "aggregateRows" -> p.push(grouped(p).aggregate(() -> "0", Program::add, (k, v, acc) -> acc + "-" + v, p.store()));
            case "aggregateRowsOrNull" -> p.push(grouped(p).aggregate(() -> "0",
                (k, v, acc) -> v.startsWith("c") ? null : Program.add(k, v, acc), (k, v, acc) -> acc + "-" + v, p.store()));
            default -> {
                return false;
            }
        }
        return true;
    }

    /** The store is versioned if the step has a history as the given argument. */
    private static Materialized<String, String, KeyValueStore<Bytes, byte[]>> store(Program p, int history) {
        if (!p.has(history)) {
            return p.store();
        }
        return Materialized.<String, String>as(Stores.persistentVersionedKeyValueStore(p.name, p.span(history)))
            .withKeySerde(Serdes.String()).withValueSerde(Serdes.String());
    }

    private static KGroupedTable<String, String> grouped(Program p) {
        return p.pop();
    }
}
