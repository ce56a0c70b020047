import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.sun.management.HotSpotDiagnosticMXBean;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.ObjectInputStream;
import java.lang.management.GarbageCollectorMXBean;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.Predicate;
import javax.management.ObjectName;
import org.apache.flink.api.common.JobID;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.execution.ExecutionState;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.runtime.jobgraph.JobVertex;
import org.apache.flink.runtime.jobmaster.JobResult;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;

/**
 * Runs Nexmark's queries on one local Flink cluster, as a subject of Go's package meter. A job is Go's nexmark.Job.
 * The arguments are a directory for the cluster's files, and its number of slots. -Dflink.NAME=VALUE overrides a setting.
 * -Dexplain=true prints each plan, and the time that each job spent collecting garbage.
 */
public class FlinkSubject {
    static final String LOOPBACK = "127.0.0.1";
    /** A cluster with no job has 20 to 40 MiB of live objects. */
    static final long IDLE_HEAP_MIB = 56;

    static Configuration clusterSettings(String dir) {
        Configuration settings = new Configuration();
        for (String name : List.of("rest.address", "rest.bind-address", "jobmanager.rpc.address", "jobmanager.bind-host",
                "taskmanager.host", "taskmanager.bind-host")) {
            settings.setString(name, LOOPBACK);
        }
        settings.setString("rest.bind-port", "0");
        settings.setString("io.tmp.dirs", dir);
        settings.setString("web.tmpdir", dir);
        settings.setString("metrics.reporter.progress.factory.class", SourceProgress.class.getName());
        // For RocksDB and the buffers of windows: as much as Millrace's budget. It is resident only once it is used.
        settings.setString("taskmanager.memory.managed.size", "256m");
        // These are resident from the start, and two slots need few.
        settings.setString("taskmanager.memory.network.min", "16m");
        settings.setString("taskmanager.memory.network.max", "16m");
        return Planner.overridden(settings);
    }

    /** Starts the planner with this process's properties. It exits when its input ends, as that does with this process. */
    static Process startPlanner() throws IOException {
        List<String> command = new ArrayList<>(List.of("java", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"));
        for (String flag : ManagementFactory.getRuntimeMXBean().getInputArguments()) {
            if (flag.startsWith("-D") || flag.startsWith("--add-opens")) {
                command.add(flag);
            }
        }
        command.addAll(List.of("-cp", System.getProperty("java.class.path"), "Planner"));
        return new ProcessBuilder(command).redirectError(ProcessBuilder.Redirect.INHERIT).start();
    }

    static JobGraph plan(Process planner, JsonNode job) throws IOException, ClassNotFoundException {
        planner.outputWriter().write(job + "\n");
        planner.outputWriter().flush();
        String file = planner.inputReader().readLine();
        if (file == null) {
            throw new IOException("the planner has failed on " + job.get("Query"));
        }
        try (ObjectInputStream in = new ObjectInputStream(Files.newInputStream(Path.of(file)))) {
            return (JobGraph) in.readObject();
        }
    }

    static long heapMiB() {
        return ManagementFactory.getMemoryMXBean().getHeapMemoryUsage().getUsed() >> 20;
    }

    /** Sets the least and the most of the old generation that a full collection leaves free, in percent. */
    static void keepFree(int least, int most) {
        HotSpotDiagnosticMXBean vm = ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class);
        // The JVM refuses a minimum over the maximum, even for a moment.
        vm.setVMOption("MinHeapFreeRatio", "0");
        vm.setVMOption("MaxHeapFreeRatio", String.valueOf(most));
        vm.setVMOption("MinHeapFreeRatio", String.valueOf(least));
    }

    /**
     * Gives the system back what earlier jobs have freed, on the heap and off it. The old generation then grows again, with
     * pages that are not resident until they are used, so that a job does not pay for full collections of a small heap.
     */
    static void releaseMemory() throws Exception {
        keepFree(0, 0);
        System.gc();
        // The last job's state stays reachable for a moment after it has ended.
        for (int tries = 0; tries < 20 && heapMiB() > IDLE_HEAP_MIB; tries++) {
            Thread.sleep(250);
            System.gc();
        }
        keepFree(90, 100);
        System.gc();
        keepFree(60, 100);
        ManagementFactory.getPlatformMBeanServer().invoke(
            new ObjectName("com.sun.management:type=DiagnosticCommand"), "systemTrimNativeHeap", null, null);
    }

    /** Tells for each subtask of the chosen vertices whether it is running. */
    static List<Boolean> running(MiniCluster cluster, JobGraph graph, Predicate<JobVertex> chosen) throws Exception {
        var execution = cluster.getExecutionGraph(graph.getJobID()).get();
        List<Boolean> running = new ArrayList<>();
        for (JobVertex vertex : graph.getVertices()) {
            var deployed = execution.getJobVertex(vertex.getID());
            if (deployed == null || !chosen.test(vertex)) {
                continue;
            }
            for (var subtask : deployed.getTaskVertices()) {
                running.add(subtask.getExecutionState() == ExecutionState.RUNNING);
            }
        }
        return running;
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

    static void run(MiniCluster cluster, Process planner, JsonNode job) throws Exception {
        JobGraph graph = plan(planner, job);
        releaseMemory();
        long inherited = heapMiB();
        JobID id = cluster.submitJob(graph).get().getJobID();
        CompletableFuture<JobResult> result = cluster.requestJobResult(id);
        while (!running(cluster, graph, JobVertex::isInputVertex).contains(true)) {
            pause(result, 10);
        }
        long began = System.nanoTime();
        long collected = collectorMillis();
        System.out.println("begun");
        while (!SourceProgress.hasRead(id, job.get("Records").asLong())) {
            pause(result, 20);
        }
        // A source can finish a small input before the other tasks have started, and no checkpoint can begin until they have.
        while (running(cluster, graph, vertex -> true).contains(false)) {
            pause(result, 20);
        }
        // The checkpoint's barrier follows the last record through every operator, as a bounded job's final one does.
        cluster.triggerCheckpoint(id).get();
        Files.createFile(Path.of(job.get("DrainedFile").asText()));
        while (!Files.exists(Path.of(job.get("StopFile").asText()))) {
            pause(result, 50);
        }
        double seconds = (System.nanoTime() - began) / 1e9;
        if (Boolean.getBoolean("explain")) {
            System.err.printf("collecting garbage took %d ms, from a heap of %d MiB%n", collectorMillis() - collected, inherited);
        }
        cluster.cancelJob(id).get();
        result.get();
        System.out.println("done " + seconds);
    }

    public static void main(String[] args) {
        try {
            Process planner = startPlanner();
            MiniCluster cluster = new MiniCluster(new MiniClusterConfiguration.Builder().setConfiguration(clusterSettings(args[0]))
                .setCommonBindAddress(LOOPBACK).setNumSlotsPerTaskManager(Integer.parseInt(args[1])).build());
            cluster.start();
            SharedClassLoader.install(cluster);
            ObjectMapper json = new ObjectMapper();
            BufferedReader jobs = new BufferedReader(new InputStreamReader(System.in));
            for (String line = jobs.readLine(); line != null; line = jobs.readLine()) {
                run(cluster, planner, json.readTree(line));
            }
            planner.getOutputStream().close();
            planner.waitFor();
            System.exit(0);
        } catch (Throwable failure) {
            failure.printStackTrace();
            // The cluster's threads would keep the process alive.
            System.exit(1);
        }
    }
}
