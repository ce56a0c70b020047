import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.EmitStrategy;
import org.apache.kafka.streams.kstream.KGroupedStream;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.SessionWindows;
import org.apache.kafka.streams.kstream.SlidingWindows;
import org.apache.kafka.streams.kstream.Suppressed;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.Windowed;
import org.apache.kafka.streams.kstream.WindowedSerdes;
import org.apache.kafka.streams.processor.StateStore;
import org.apache.kafka.streams.state.KeyValueStore;

/**
 * The application that is taken over. Each line of input is "start ID NAME=VALUE..." or "stop ID",
 * and is answered with a line once it is done. Its twin is in java_test.go.
 */
public final class Legacy {
    private static final Duration SIZE = Duration.ofSeconds(10), GRACE = Duration.ofSeconds(2), GAP = Duration.ofSeconds(3);

    public static void main(String[] args) throws Exception {
        BufferedReader lines = new BufferedReader(new InputStreamReader(System.in));
        KafkaStreams running = null;
        for (String line; (line = lines.readLine()) != null; System.out.println("done")) {
            String[] words = line.split(" ");
            if (words[0].equals("stop")) {
                running.close();
                continue;
            }
            Properties config = new Properties();
            config.put("application.id", words[1]);
            config.put("bootstrap.servers", args[0]);
            config.put("state.dir", args[1]);
            config.put("default.key.serde", Serdes.StringSerde.class);
            config.put("default.value.serde", Serdes.StringSerde.class);
            config.put("commit.interval.ms", "200");
            for (int i = 2; i < words.length; i++) {
                String[] setting = words[i].split("=");
                config.put(setting[0], setting[1]);
            }
            running = new KafkaStreams(topology(words[1]), config);
            running.start();
        }
        System.exit(0);
    }

    private static Topology topology(String id) {
        StreamsBuilder b = new StreamsBuilder();
        KStream<String, String> in = b.stream(id + ".in");
        KGroupedStream<String, String> byUser = in.groupByKey();
        TimeWindows windows = TimeWindows.ofSizeAndGrace(SIZE, GRACE);
        SessionWindows sessions = SessionWindows.ofInactivityGapAndGrace(GAP, GRACE);
        EmitStrategy onClose = EmitStrategy.onWindowClose();
        Produced<String, Long> counts = Produced.with(Serdes.String(), Serdes.Long());

        byUser.count().toStream().to(id + ".users", counts);
        in.groupBy((user, page) -> page).count(Materialized.<String, Long, KeyValueStore<Bytes, byte[]>>as("pages")).toStream().to(id + ".pages", counts);
        write(byUser.windowedBy(windows.advanceBy(SIZE.dividedBy(2))).emitStrategy(onClose).count(kept("hopping")), id + ".hopping");
        write(byUser.windowedBy(SlidingWindows.ofTimeDifferenceAndGrace(GAP, GRACE)).emitStrategy(onClose).count(kept("sliding")), id + ".sliding");
        write(byUser.windowedBy(sessions).emitStrategy(onClose).count(kept("visits")), id + ".visits");
        write(byUser.windowedBy(sessions).count(kept("sessions")), id + ".sessions");
        write(byUser.windowedBy(windows).count(kept("held")).suppress(Suppressed.untilWindowCloses(Suppressed.BufferConfig.unbounded()).withName("hold")), id + ".held");
        // One partition, as Java's time behind a repartition topic depends on which task runs first.
        KStream<String, String> single = b.stream(id + ".single");
        write(single.groupBy((user, page) -> page).windowedBy(windows).emitStrategy(onClose).count(kept(null)), id + ".regrouped");
        return b.build();
    }

    /** With the default retention, Java can expire a window before it has emitted it. */
    private static <S extends StateStore> Materialized<String, Long, S> kept(String name) {
        Materialized<String, Long, S> store = name == null ? Materialized.with(null, null) : Materialized.as(name);
        return store.withKeySerde(Serdes.String()).withRetention(Duration.ofDays(1));
    }

    private static void write(KTable<Windowed<String>, Long> table, String topic) {
        boolean sessions = topic.endsWith(".visits") || topic.endsWith(".sessions");
        table.toStream().to(topic, Produced.with(
                sessions ? WindowedSerdes.sessionWindowedSerdeFrom(String.class) : WindowedSerdes.timeWindowedSerdeFrom(String.class, SIZE.toMillis()), Serdes.Long()));
    }
}
