import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.GarbageCollectorMXBean;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import javax.management.ObjectName;
import org.apache.flink.api.common.JobID;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.execution.ExecutionState;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.runtime.jobgraph.JobVertex;
import org.apache.flink.runtime.jobmaster.JobResult;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.Schema;
import org.apache.flink.table.api.Table;
import org.apache.flink.table.api.TableDescriptor;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;
import org.apache.flink.table.catalog.Column;

/**
 * Runs Nexmark's queries on one local Flink cluster, as a subject of Go's package meter. A job is Go's nexmark.Job.
 * The arguments are a directory for the cluster's files, and its number of slots. -Dflink.NAME=VALUE overrides a setting,
 * and -Dexplain=true prints each plan.
 */
public class FlinkSubject {
    static final String LOOPBACK = "127.0.0.1";

    static Configuration clusterSettings(String dir) {
        Configuration settings = new Configuration();
        for (String name : List.of("rest.address", "rest.bind-address", "jobmanager.rpc.address", "jobmanager.bind-host",
                "taskmanager.host", "taskmanager.bind-host")) {
            settings.setString(name, LOOPBACK);
        }
        settings.setString("rest.bind-port", "0");
        settings.setString("io.tmp.dirs", dir);
        settings.setString("web.tmpdir", dir);
        // For RocksDB and the buffers of windows: as much as Millrace's budget. It is resident only once it is used.
        settings.setString("taskmanager.memory.managed.size", "256m");
        // These are resident from the start, and two slots need few.
        settings.setString("taskmanager.memory.network.min", "16m");
        settings.setString("taskmanager.memory.network.max", "16m");
        return overridden(settings);
    }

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
            // A new group starts at the beginning. With earliest-offset, the consumer would not find its coordinator
            // until its first commit, which an idle one then holds back for 10 s.
            Map.entry("scan.startup.mode", "group-offsets"),
            Map.entry("properties.auto.offset.reset", "earliest"),
            Map.entry("properties.bootstrap.servers", job.get("Broker").asText()),
            // The harness follows the offsets that each checkpoint commits for this group.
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

    /** Gives the system back what earlier jobs and the planner have freed, on the heap and off it. */
    static void releaseMemory() throws Exception {
        System.gc();
        ManagementFactory.getPlatformMBeanServer().invoke(
            new ObjectName("com.sun.management:type=DiagnosticCommand"), "systemTrimNativeHeap", null, null);
    }

    static boolean sourceRuns(MiniCluster cluster, JobGraph graph) throws Exception {
        var execution = cluster.getExecutionGraph(graph.getJobID()).get();
        for (JobVertex vertex : graph.getVertices()) {
            var deployed = execution.getJobVertex(vertex.getID());
            if (!vertex.isInputVertex() || deployed == null) {
                continue;
            }
            for (var subtask : deployed.getTaskVertices()) {
                if (subtask.getExecutionState() == ExecutionState.RUNNING) {
                    return true;
                }
            }
        }
        return false;
    }

    /** Sleeps, and fails if the job has ended, which one that reads an unbounded source does only on an error. */
    static void pause(CompletableFuture<JobResult> result, long millis) throws Exception {
        Thread.sleep(millis);
        if (result.isDone()) {
            throw new IllegalStateException("the job ended by itself", result.get().getSerializedThrowable().orElse(null));
        }
    }

    static long collectorMillis() {
        return ManagementFactory.getGarbageCollectorMXBeans().stream().mapToLong(GarbageCollectorMXBean::getCollectionTime).sum();
    }

    static void run(MiniCluster cluster, JsonNode job) throws Exception {
        JobGraph graph = plan(job);
        releaseMemory();
        JobID id = cluster.submitJob(graph).get().getJobID();
        CompletableFuture<JobResult> result = cluster.requestJobResult(id);
        while (!sourceRuns(cluster, graph)) {
            pause(result, 10);
        }
        long began = System.nanoTime();
        long collected = collectorMillis();
        System.out.println("begun");
        while (!Files.exists(Path.of(job.get("StopFile").asText()))) {
            pause(result, 50);
        }
        double seconds = (System.nanoTime() - began) / 1e9;
        if (Boolean.getBoolean("explain")) {
            System.err.println("collecting garbage took " + (collectorMillis() - collected) + " ms");
        }
        cluster.cancelJob(id).get();
        result.get();
        System.out.println("done " + seconds);
    }

    public static void main(String[] args) {
        try {
            MiniCluster cluster = new MiniCluster(new MiniClusterConfiguration.Builder().setConfiguration(clusterSettings(args[0]))
                .setCommonBindAddress(LOOPBACK).setNumSlotsPerTaskManager(Integer.parseInt(args[1])).build());
            cluster.start();
            SharedClassLoader.install(cluster);
            ObjectMapper json = new ObjectMapper();
            BufferedReader jobs = new BufferedReader(new InputStreamReader(System.in));
            for (String line = jobs.readLine(); line != null; line = jobs.readLine()) {
                run(cluster, json.readTree(line));
            }
            System.exit(0);
        } catch (Throwable failure) {
            failure.printStackTrace();
            // The cluster's threads would keep the process alive.
            System.exit(1);
        }
    }
}
