import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.ObjectOutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.Schema;
import org.apache.flink.table.api.Table;
import org.apache.flink.table.api.TableDescriptor;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;
import org.apache.flink.table.catalog.Column;

/**
 * Turns each job on its input into a job graph in a file, and prints that file's name. It is a process of its own, as Flink's SQL
 * client is, so that the planner's memory and CPU are not counted as the cluster's.
 */
public class Planner {
    static Configuration jobSettings(JsonNode job) {
        String interval = job.get("CommitMillis").asText() + " ms";
        Configuration settings = new Configuration();
        settings.setString("parallelism.default", job.get("Workers").asText());
        settings.setString("restart-strategy.type", "none");
        settings.setString("pipeline.object-reuse", "true");
        settings.setString("state.backend.type", job.get("Backend").asText().equals("rocksdb") ? "rocksdb" : "hashmap");
        settings.setString("execution.checkpointing.mode", "EXACTLY_ONCE");
        settings.setString("execution.checkpointing.interval", interval);
        settings.setString("execution.checkpointing.incremental", "true");
        settings.setString("execution.checkpointing.dir", Path.of(job.get("Dir").asText(), "checkpoints").toUri().toString());
        settings.setString("state.backend.rocksdb.use-bloom-filter", "true");
        settings.setString("table.local-time-zone", "UTC");
        // A checkpoint ends a mini-batch, so a longer one would gain nothing.
        settings.setString("table.exec.mini-batch.enabled", "true");
        settings.setString("table.exec.mini-batch.allow-latency", interval);
        settings.setString("table.exec.mini-batch.size", "50000");
        // Each key's updates come from one subtask, in order, so the sink needs no state to sort them.
        settings.setString("table.exec.sink.upsert-materialize", "NONE");
        job.at("/Flink/Settings").properties().forEach(entry -> settings.setString(entry.getKey(), entry.getValue().asText()));
        return overridden(settings);
    }

    static Configuration overridden(Configuration settings) {
        for (String name : System.getProperties().stringPropertyNames()) {
            if (name.startsWith("flink.")) {
                settings.setString(name.substring("flink.".length()), System.getProperty(name));
            }
        }
        return settings;
    }

    static Map<String, String> sourceOptions(JsonNode job) {
        return Map.ofEntries(
            Map.entry("connector", "kafka"),
            Map.entry("topic", job.get("Events").asText()),
            Map.entry("format", "json"),
            Map.entry("scan.startup.mode", "earliest-offset"),
            Map.entry("properties.bootstrap.servers", job.get("Broker").asText()),
            Map.entry("properties.group.id", job.get("ID").asText()),
            Map.entry("properties.isolation.level", "read_committed"),
            Map.entry("properties.max.poll.records", "2000"),
            Map.entry("properties.receive.buffer.bytes", "-1"),
            Map.entry("properties.register.consumer.metrics", "false"),
            Map.entry("properties.enable.metrics.push", "false"));
    }

    /** Describes the exactly-once sink: upsert-kafka for a query with a key, and otherwise kafka. */
    static TableDescriptor sink(JsonNode job, Table result) {
        List<String> key = new ArrayList<>();
        job.at("/Flink/Key").forEach(name -> key.add(name.asText()));
        Schema.Builder schema = Schema.newBuilder();
        for (Column column : result.getResolvedSchema().getColumns()) {
            schema.column(column.getName(), key.contains(column.getName()) ? column.getDataType().notNull() : column.getDataType());
        }
        TableDescriptor.Builder sink = TableDescriptor.forConnector(key.isEmpty() ? "kafka" : "upsert-kafka")
            .option("topic", job.get("Results").asText())
            .option("value.format", job.at("/Flink/Format").asText())
            .option("sink.delivery-guarantee", "exactly-once")
            .option("sink.transactional-id-prefix", job.get("ID").asText())
            .option("sink.transaction-naming-strategy", "POOLING")
            .option("properties.bootstrap.servers", job.get("Broker").asText())
            .option("properties.transaction.timeout.ms", "300000")
            .option("properties.compression.type", "snappy")
            .option("properties.batch.size", "262144")
            .option("properties.linger.ms", "100")
            .option("properties.send.buffer.bytes", "-1")
            .option("properties.register.producer.metrics", "false")
            .option("properties.enable.metrics.push", "false");
        if (!key.isEmpty()) {
            schema.primaryKey(key);
            // Like Millrace, write only a key's last update in each commit.
            sink.option("key.format", "json")
                .option("sink.buffer-flush.max-rows", "100000")
                .option("sink.buffer-flush.interval", job.get("CommitMillis").asText() + " ms");
        }
        return sink.schema(schema.build()).build();
    }

    static JobGraph plan(JsonNode job) {
        Configuration settings = jobSettings(job);
        StreamExecutionEnvironment env = new StreamExecutionEnvironment(settings);
        StreamTableEnvironment tables =
            StreamTableEnvironment.create(env, EnvironmentSettings.newInstance().withConfiguration(settings).build());
        tables.createTemporarySystemFunction("side_value", new Functions.SideValue(job.get("SideFile").asText()));
        tables.createTemporarySystemFunction("count_char", Functions.CountChar.class);
        tables.createTemporarySystemFunction("highest_bids", Functions.HighestBids.class);
        tables.createTemporarySystemFunction("winning_bid", Functions.WinningBid.class);
        List<String> options = new ArrayList<>();
        sourceOptions(job).forEach((name, value) -> options.add("'" + name + "' = '" + value + "'"));
        for (JsonNode statement : job.at("/Flink/Definitions")) {
            tables.executeSql(statement.asText().replace("${source}", String.join(", ", options)));
        }
        Table result = tables.sqlQuery(job.at("/Flink/Select").asText());
        var insert = tables.createStatementSet().addInsert(sink(job, result), result);
        if (Boolean.getBoolean("explain")) {
            System.err.println(insert.explain());
        }
        insert.attachAsDataStream();
        return env.getStreamGraph().getJobGraph();
    }

    public static void main(String[] args) throws IOException {
        ObjectMapper json = new ObjectMapper();
        BufferedReader jobs = new BufferedReader(new InputStreamReader(System.in));
        for (String line = jobs.readLine(); line != null; line = jobs.readLine()) {
            JsonNode job = json.readTree(line);
            Path file = Path.of(job.get("Dir").asText(), "graph");
            try (ObjectOutputStream out = new ObjectOutputStream(Files.newOutputStream(file))) {
                out.writeObject(plan(job));
            }
            System.out.println(file);
        }
    }
}
