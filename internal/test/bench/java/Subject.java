import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import com.fasterxml.jackson.databind.ObjectWriter;
import com.fasterxml.jackson.module.blackbird.BlackbirdModule;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import org.apache.kafka.clients.consumer.ConsumerInterceptor;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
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
import org.apache.kafka.streams.kstream.KGroupedStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.SessionWindows;
import org.apache.kafka.streams.kstream.SlidingWindows;
import org.apache.kafka.streams.kstream.StreamJoined;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.Windowed;
import org.apache.kafka.streams.kstream.WindowedSerdes;
import org.apache.kafka.streams.processor.StateRestoreListener;
import org.apache.kafka.streams.processor.StateStore;
import org.apache.kafka.streams.state.BuiltInDslStoreSuppliers;
import org.apache.kafka.streams.state.DslStoreSuppliers;
import org.apache.kafka.streams.state.RocksDBConfigSetter;
import org.rocksdb.BlockBasedTableConfig;
import org.rocksdb.Cache;
import org.rocksdb.IndexType;
import org.rocksdb.LRUCache;
import org.rocksdb.Options;
import org.rocksdb.RocksDB;
import org.rocksdb.WriteBufferManager;

/** Runs the benchmark's jobs with Kafka Streams. The Go package meter describes the protocol. */
public final class Subject {
    private static final ObjectMapper JSON = new ObjectMapper().registerModule(new BlackbirdModule());
    // These are the constants of the Go package subject.
    private static final Duration WINDOW = Duration.ofMinutes(1), ADVANCE = Duration.ofSeconds(10), GAP = Duration.ofSeconds(30), GRACE = Duration.ofSeconds(5);
    private static final Duration JOIN_WINDOW = Duration.ofSeconds(10), LONG_JOIN_WINDOW = Duration.ofMinutes(5), JOIN_GRACE = Duration.ofSeconds(10);

    /** A job's choice of stores, named as in "rocksdb+cache+transactional" or "in-memory". */
    private record Variant(boolean inMemory, boolean cached, boolean transactional) {
        static Variant of(JsonNode job) {
            String name = job.get("Variant").asText();
            List<String> words = List.of(name.split("\\+"));
            if (!name.isEmpty() && !Set.of("rocksdb", "in-memory", "cache", "transactional").containsAll(words)) {
                throw new IllegalArgumentException("there is no variant " + name + ": join rocksdb or in-memory, cache and transactional by +");
            }
            return new Variant(words.contains("in-memory"), words.contains("cache"), words.contains("transactional"));
        }

        DslStoreSuppliers stores() {
            return inMemory ? BuiltInDslStoreSuppliers.IN_MEMORY : BuiltInDslStoreSuppliers.ROCKS_DB;
        }

        <V, S extends StateStore> Materialized<String, V, S> store(String name, Serde<V> values) {
            Materialized<String, V, S> store = Materialized.<String, V, S>as(name).withStoreType(stores()).withKeySerde(Serdes.String()).withValueSerde(values);
            return cached ? store.withCachingEnabled() : store.withCachingDisabled();
        }

        long recordCacheBytes(long budget) {
            return cached ? budget * 20 / 100 : 0;
        }

        /** RocksDB gets whatever of the stores' share the record cache does not. */
        long rocksBytes(long budget) {
            return budget * 60 / 100 - recordCacheBytes(budget);
        }
    }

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
            // A window store has a database for each segment of time, named store.start. The manager can flush only one that is being
            // written to, so older segments would hold all its memory, and each write would flush. Their memtables go beyond the budget.
            if (!store.matches(".*\\.\\d+")) options.setWriteBufferManager(memtables);
        }

        @Override
        public void close(String store, Options options) {}
    }

    /** Starts the clock at the first input, which one thread can take before the whole client is running. */
    public static final class FirstInput implements ConsumerInterceptor<byte[], byte[]> {
        static volatile Runnable begin;

        @Override
        public ConsumerRecords<byte[], byte[]> onConsume(ConsumerRecords<byte[], byte[]> records) {
            if (!records.isEmpty()) begin.run();
            return records;
        }

        @Override
        public void onCommit(Map<TopicPartition, OffsetAndMetadata> offsets) {}

        @Override
        public void configure(Map<String, ?> configs) {}

        @Override
        public void close() {}
    }

    public static void main(String[] args) throws Exception {
        RocksDB.loadLibrary();
        BufferedReader jobs = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = jobs.readLine()) != null; ) {
            JsonNode job = JSON.readTree(line);
            long cacheBytes = Variant.of(job).rocksBytes(job.get("BudgetMiB").asLong() << 20);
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
        FirstInput.begin = begin;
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
            double seconds = await(job, streams, begun.get());
            if (job.get("Settle").asBoolean()) settle();
            return seconds;
        }
    }

    /** Returns the seconds taken, once all records have been processed or the job is out of time. */
    private static double await(JsonNode job, KafkaStreams streams, long began) throws InterruptedException {
        List<? extends Metric> totals = streams.metrics().values().stream()
            .filter(m -> m.metricName().name().equals("process-total") && m.metricName().group().equals("stream-thread-metrics")).toList();
        double records = job.get("Records").asDouble(), limit = job.get("Seconds").asDouble();
        while (true) {
            double processed = totals.stream().mapToDouble(m -> (Double) m.metricValue()).sum();
            double seconds = (System.nanoTime() - began) / 1e9;
            // A client that is closed during a rebalance polls without pause until that ends, which can take half a minute.
            if (processed >= records && streams.state() == KafkaStreams.State.RUNNING || limit > 0 && seconds > limit) return seconds;
            // Half the time that is still needed, so that the end is seen promptly and watching costs little.
            double pauseMillis = processed == 0 ? 10 : 1000 * seconds * (records - processed) / processed / 2;
            Thread.sleep((long) Math.min(Math.max(pauseMillis, 2), 50));
        }
    }

    /** Returns once the process has used less than a tenth of a core for half a second. The harness bounds the wait. */
    private static void settle() throws InterruptedException {
        final long periodMillis = 500;
        long before;
        do {
            before = cpuMillis();
            Thread.sleep(periodMillis);
        } while (cpuMillis() - before >= periodMillis / 10);
    }

    private static long cpuMillis() {
        return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toMillis();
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
        p.put("statestore.cache.max.bytes", Variant.of(job).recordCacheBytes(job.get("BudgetMiB").asLong() << 20));
        p.put("rocksdb.config.setter", BoundedMemory.class);
        p.put("enable.transactional.statestores", Variant.of(job).transactional());
        // A table's own topic then serves as its changelog.
        p.put("topology.optimization", "all");
        p.put("enable.metrics.push", false);
        p.put("buffered.records.per.partition", 20_000);
        p.put("consumer.max.poll.records", 10_000);
        p.put("consumer.receive.buffer.bytes", -1);
        // A stopped instance does not leave its group, so the next would wait for it.
        p.put("main.consumer.group.instance.id", "bench");
        // The broker has no initial rebalance delay. If one thread joins first, it must soon hear of the other.
        p.put("main.consumer.heartbeat.interval.ms", 100);
        p.put("main.consumer.interceptor.classes", FirstInput.class.getName());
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
        Variant variant = Variant.of(job);
        StreamsBuilder b = new StreamsBuilder();
        Serde<Windowed<String>> windows = WindowedSerdes.timeWindowedSerdeFrom(String.class, WINDOW.toMillis());
        switch (job.get("Topology").asText()) {
            case "copy" -> b.stream(in).to(out);
            case "count" -> write(grouped(b, in).count(variant.store("counts", Serdes.Long())), Serdes.String(), out);
            case "window" -> {
                Serde<Order> orders = json(Order.class);
                Serde<Sales> sales = json(Sales.class);
                b.stream(in, Consumed.with(Serdes.String(), orders))
                    .groupBy((key, order) -> order.customer, Grouped.with(Serdes.String(), orders))
                    .windowedBy(TimeWindows.ofSizeAndGrace(WINDOW, GRACE))
                    .aggregate(Sales::new, (key, order, total) -> total.add(order), variant.store("sales", sales))
                    .toStream().to(out, Produced.with(windows, sales));
            }
            case "hopping" -> write(grouped(b, in).windowedBy(TimeWindows.ofSizeAndGrace(WINDOW, GRACE).advanceBy(ADVANCE))
                .count(variant.store("counts", Serdes.Long())), windows, out);
            case "sliding" -> write(grouped(b, in).windowedBy(SlidingWindows.ofTimeDifferenceAndGrace(WINDOW, GRACE))
                .count(variant.store("counts", Serdes.Long())), windows, out);
            case "session" -> write(grouped(b, in).windowedBy(SessionWindows.ofInactivityGapAndGrace(GAP, GRACE))
                .count(variant.store("counts", Serdes.Long())), WindowedSerdes.sessionWindowedSerdeFrom(String.class), out);
            case "table-join" -> b.<String, String>stream(in).join(b.table(other, variant.store("rows", Serdes.String())), Subject::pair).to(out);
            case "stream-join" -> join(b, job, JOIN_WINDOW);
            case "long-join" -> join(b, job, LONG_JOIN_WINDOW);
            default -> throw new IllegalArgumentException("there is no topology " + job.get("Topology"));
        }
        return b.build(settings);
    }

    private static KGroupedStream<String, String> grouped(StreamsBuilder b, String topic) {
        return b.<String, String>stream(topic).groupByKey();
    }

    private static <K> void write(KTable<K, Long> counts, Serde<K> keys, String topic) {
        counts.toStream().to(topic, Produced.with(keys, Serdes.Long()));
    }

    private static void join(StreamsBuilder b, JsonNode job, Duration window) {
        b.<String, String>stream(job.get("In").asText())
            .join(b.<String, String>stream(job.get("Other").asText()), Subject::pair, JoinWindows.ofTimeDifferenceAndGrace(window, JOIN_GRACE),
                StreamJoined.<String, String, String>with(Variant.of(job).stores()))
            .to(job.get("Out").asText());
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
