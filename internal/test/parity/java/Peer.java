import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.header.internals.RecordHeaders;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.TestOutputTopic;
import org.apache.kafka.streams.TopologyTestDriver;
import org.apache.kafka.streams.state.BuiltInDslStoreSuppliers;
import org.apache.kafka.streams.test.TestRecord;

/**
 * Runs cases in Kafka Streams: one a line on standard input, with each answer on a
 * line of standard output. The arguments are a state directory, and "memory" or
 * "rocksdb". The records mirror those of case.go.
 */
public final class Peer {
    record Message(String topic, byte[] key, byte[] value, long time, String headers) {}

    record Event(Message input, long advance) {}

    record Request(String program, List<String> watch, List<Event> events) {}

    record Answer(List<List<Message>> trace, String error) {}

    public static void main(String[] args) throws Exception {
        boolean inMemory = args[1].equals("memory");
        ObjectMapper json = new ObjectMapper();
        BufferedReader lines = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = lines.readLine()) != null; ) {
            System.out.println(json.writeValueAsString(run(json.readValue(line, Request.class), args[0], inMemory)));
        }
    }

    static Properties config(String stateDir, boolean inMemory) {
        Properties config = new Properties();
        config.put("application.id", "test");
        config.put("state.dir", stateDir);
        config.put("default.key.serde", Serdes.StringSerde.class);
        config.put("default.value.serde", Serdes.StringSerde.class);
        config.put("metric.reporters", "");
        // Every update is emitted, and none waits for the wall clock.
        config.put("statestore.cache.max.bytes", 0);
        config.put("__emit.interval.ms.kstreams.windowed.aggregation__", 0L);
        config.put("__emit.interval.ms.kstreams.outer.join.spurious.results.fix__", 0L);
        if (inMemory) {
            config.put("dsl.store.suppliers.class", BuiltInDslStoreSuppliers.InMemoryDslStoreSuppliers.class);
        }
        return config;
    }

    static Answer run(Request request, String stateDir, boolean inMemory) {
        Properties config = config(stateDir, inMemory);
        List<List<Message>> trace = new ArrayList<>();
        try (var driver = new TopologyTestDriver(new Program(config, inMemory).build(request.program), config, Instant.ofEpochMilli(0))) {
            List<TestOutputTopic<byte[], byte[]>> watched = request.watch.stream()
                .map(topic -> driver.createOutputTopic(topic, new ByteArrayDeserializer(), new ByteArrayDeserializer()))
                .toList();
            for (Event event : request.events) {
                apply(driver, event);
                List<Message> written = new ArrayList<>();
                for (int i = 0; i < watched.size(); i++) {
                    for (TestRecord<byte[], byte[]> r : watched.get(i).readRecordsToList()) {
                        written.add(new Message(request.watch.get(i), r.key(), r.value(), r.timestamp(), headerText(r.headers())));
                    }
                }
                trace.add(written);
            }
            return new Answer(trace, "");
        } catch (RuntimeException failure) {
            Throwable cause = failure;
            while (cause.getCause() != null) {
                cause = cause.getCause();
            }
            return new Answer(trace, cause + " at " + cause.getStackTrace()[0]);
        }
    }

    static void apply(TopologyTestDriver driver, Event event) {
        Message in = event.input;
        if (in == null) {
            driver.advanceWallClockTime(Duration.ofMillis(event.advance));
            return;
        }
        RecordHeaders headers = new RecordHeaders();
        String[] header = in.headers.split("=");
        headers.add(header[0], header[1].getBytes(StandardCharsets.UTF_8));
        driver.createInputTopic(in.topic, new ByteArraySerializer(), new ByteArraySerializer())
            .pipeInput(new TestRecord<>(in.key, in.value, headers, in.time));
    }

    static String headerText(Iterable<Header> headers) {
        List<String> texts = new ArrayList<>();
        for (Header h : headers) {
            texts.add(h.key() + "=" + new String(h.value(), StandardCharsets.UTF_8));
        }
        return String.join(",", texts);
    }
}
