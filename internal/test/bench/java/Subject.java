import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import com.fasterxml.jackson.databind.ObjectWriter;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.CompletableFuture;
import org.apache.kafka.common.Metric;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.WindowedSerdes;
import org.apache.kafka.streams.processor.StateRestoreListener;
import org.apache.kafka.streams.state.RocksDBConfigSetter;
import org.rocksdb.BlockBasedTableConfig;
import org.rocksdb.Cache;
import org.rocksdb.IndexType;
import org.rocksdb.LRUCache;
import org.rocksdb.Options;
import org.rocksdb.RocksDB;
import org.rocksdb.WriteBufferManager;

/** Runs the benchmark's jobs with Kafka Streams. The Go package subject describes the protocol. */
public final class Subject {
    private static final ObjectMapper JSON = new ObjectMapper();
    private static final Duration WINDOW = Duration.ofMinutes(1), JOIN_WINDOW = Duration.ofSeconds(10), GRACE = Duration.ofHours(1);

    public static final class Order {
        public String id, customer, product;
        public long quantity, cents;
    }

    public static final class Sales {
        public long orders, cents;

        Sales add(Order order) {
            orders++;
            cents += order.quantity * order.cents;
            return this;
        }
    }

    /** Bounds all stores by one cache that memtables are charged to, as Kafka's memory guide describes. */
    public static final class BoundedMemory implements RocksDBConfigSetter {
        static Cache cache;
        static WriteBufferManager memtables;
        static long memtableBytes;

        @Override
        public void setConfig(String store, Options options, Map<String, Object> configs) {
            BlockBasedTableConfig table = (BlockBasedTableConfig) options.tableFormatConfig();
            table.setBlockCache(cache);
            table.setCacheIndexAndFilterBlocks(true);
            table.setCacheIndexAndFilterBlocksWithHighPriority(true);
            table.setPinL0FilterAndIndexBlocksInCache(true);
            if (Boolean.getBoolean("partitionedFilters")) {
                table.setIndexType(IndexType.kTwoLevelIndexSearch).setPartitionFilters(true);
            }
            options.setWriteBufferSize(memtableBytes);
            options.setTableFormatConfig(table);
            options.setWriteBufferManager(memtables);
        }

        @Override
        public void close(String store, Options options) {}
    }

    public static void main(String[] args) throws Exception {
        RocksDB.loadLibrary();
        BufferedReader jobs = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = jobs.readLine()) != null; ) {
            JsonNode job = JSON.readTree(line);
            long cacheBytes = (job.get("BudgetMiB").asLong() << 20) * 40 / 100;
            try (Cache cache = new LRUCache(cacheBytes, 1, false, 0.5); WriteBufferManager memtables = new WriteBufferManager(cacheBytes * 3 / 5, cache)) {
                BoundedMemory.cache = cache;
                BoundedMemory.memtables = memtables;
                BoundedMemory.memtableBytes = cacheBytes * 3 / 5 / 4;
                System.out.println("done " + run(job));
            }
        }
    }

    private static double run(JsonNode job) throws Exception {
        Properties settings = settings(job);
        CompletableFuture<Long> begun = new CompletableFuture<>();
        Runnable begin = () -> {
            if (begun.complete(System.nanoTime())) System.out.println("begun");
        };
        try (KafkaStreams streams = new KafkaStreams(topology(job, settings), settings)) {
            streams.setStateListener((state, before) -> {
                if (state == KafkaStreams.State.RUNNING) begin.run();
                if (state == KafkaStreams.State.ERROR) Runtime.getRuntime().halt(1);
            });
            streams.setGlobalStateRestoreListener(new StateRestoreListener() {
                public void onRestoreStart(TopicPartition partition, String store, long from, long to) {
                    if (from < to) begin.run();
                }

                public void onBatchRestored(TopicPartition partition, String store, long offset, long count) {}

                public void onRestoreEnd(TopicPartition partition, String store, long count) {}
            });
            streams.start();
            long began = begun.get();
            List<? extends Metric> totals = streams.metrics().values().stream()
                .filter(m -> m.metricName().name().equals("process-total") && m.metricName().group().equals("stream-thread-metrics")).toList();
            for (double limit = job.get("Seconds").asDouble(); ; Thread.sleep(20)) {
                double seconds = (System.nanoTime() - began) / 1e9;
                if (totals.stream().mapToDouble(m -> (Double) m.metricValue()).sum() >= job.get("Records").asLong() || limit > 0 && seconds > limit) {
                    Thread.sleep((long) (1000 * job.get("Linger").asDouble()));
                    return seconds;
                }
            }
        }
    }

    private static Properties settings(JsonNode job) {
        Properties p = new Properties();
        p.put("application.id", job.get("ID").asText());
        p.put("bootstrap.servers", job.get("Brokers").asText());
        p.put("state.dir", job.get("Dir").asText());
        p.put("processing.guarantee", "exactly_once_v2");
        p.put("commit.interval.ms", 100);
        p.put("num.stream.threads", job.get("Workers").asInt());
        p.put("default.key.serde", Serdes.StringSerde.class);
        p.put("default.value.serde", Serdes.StringSerde.class);
        p.put("statestore.cache.max.bytes", (job.get("BudgetMiB").asLong() << 20) * 20 / 100);
        p.put("rocksdb.config.setter", BoundedMemory.class);
        p.put("enable.transactional.statestores", job.get("Variant").asText().equals("transactional"));
        // A table's own topic then serves as its changelog.
        p.put("topology.optimization", "all");
        p.put("enable.metrics.push", false);
        p.put("buffered.records.per.partition", 20_000);
        p.put("consumer.max.poll.records", 10_000);
        p.put("consumer.receive.buffer.bytes", -1);
        // A stopped instance does not leave its group, so the next would wait for it.
        p.put("main.consumer.group.instance.id", "bench");
        p.put("producer.compression.type", "snappy");
        p.put("producer.batch.size", 256 << 10);
        p.put("producer.send.buffer.bytes", -1);
        System.getProperties().forEach((name, value) -> {
            if (name.toString().startsWith("streams.")) p.put(name.toString().substring("streams.".length()), value);
        });
        return p;
    }

    private static Topology topology(JsonNode job, Properties settings) {
        String in = job.get("In").asText(), other = job.get("Other").asText(), out = job.get("Out").asText();
        StreamsBuilder b = new StreamsBuilder();
        switch (job.get("Topology").asText()) {
            case "copy" -> b.stream(in).to(out);
            case "count" -> b.<String, String>stream(in).groupByKey().count(Materialized.as("counts")).toStream().to(out, Produced.with(Serdes.String(), Serdes.Long()));
            case "window" -> {
                Serde<Order> orders = json(Order.class);
                Serde<Sales> sales = json(Sales.class);
                b.stream(in, Consumed.with(Serdes.String(), orders))
                    .groupBy((key, order) -> order.customer, Grouped.with(Serdes.String(), orders))
                    .windowedBy(TimeWindows.ofSizeAndGrace(WINDOW, GRACE))
                    .aggregate(Sales::new, (key, order, total) -> total.add(order), Materialized.with(Serdes.String(), sales))
                    .toStream().to(out, Produced.with(WindowedSerdes.timeWindowedSerdeFrom(String.class, WINDOW.toMillis()), sales));
            }
            case "table-join" -> b.<String, String>stream(in).join(b.<String, String>table(other, Materialized.as("rows")), Subject::pair).to(out);
            case "stream-join" -> b.<String, String>stream(in)
                .join(b.<String, String>stream(other), Subject::pair, JoinWindows.ofTimeDifferenceAndGrace(JOIN_WINDOW, JOIN_WINDOW)).to(out);
            default -> throw new IllegalArgumentException("there is no topology " + job.get("Topology"));
        }
        return b.build(settings);
    }

    private static String pair(String left, String right) {
        return left + "|" + right;
    }

    private static <T> Serde<T> json(Class<T> type) {
        ObjectReader reader = JSON.readerFor(type);
        ObjectWriter writer = JSON.writerFor(type);
        return Serdes.serdeFrom((topic, value) -> {
            try {
                return value == null ? null : writer.writeValueAsBytes(value);
            } catch (IOException e) {
                throw new UncheckedIOException(e);
            }
        }, (topic, data) -> {
            try {
                return data == null ? null : reader.readValue(data);
            } catch (IOException e) {
                throw new UncheckedIOException(e);
            }
        });
    }
}
