import java.util.HashMap;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.flink.api.common.JobID;
import org.apache.flink.metrics.Counter;
import org.apache.flink.metrics.Metric;
import org.apache.flink.metrics.MetricConfig;
import org.apache.flink.metrics.MetricGroup;
import org.apache.flink.metrics.reporter.MetricReporter;
import org.apache.flink.metrics.reporter.MetricReporterFactory;

/**
 * Follows the sources' own counts of records. Their committed offsets would come too late: an idle source
 * commits them only when its poll of 10 s returns. Flink finds this class through META-INF/services, which rules.mk writes.
 */
public class SourceProgress implements MetricReporter, MetricReporterFactory {
    private record Source(String job, String operator) {}

    private static final Map<Counter, Source> COUNTERS = new ConcurrentHashMap<>();

    /** Reports whether each source of a job has emitted so many records, over all its subtasks. */
    static boolean hasRead(JobID job, long records) {
        Map<Source, Long> totals = new HashMap<>();
        COUNTERS.forEach((counter, source) -> {
            if (source.job().equals(job.toString())) {
                totals.merge(source, counter.getCount(), Long::sum);
            }
        });
        return !totals.isEmpty() && totals.values().stream().allMatch(total -> total >= records);
    }

    @Override
    public void notifyOfAddedMetric(Metric metric, String name, MetricGroup group) {
        if (!name.equals("numRecordsIn")) {
            return;
        }
        Map<String, String> scope = group.getAllVariables();
        if (scope.getOrDefault("<operator_name>", "").startsWith("Source:")) {
            COUNTERS.put((Counter) metric, new Source(scope.get("<job_id>"), scope.get("<operator_id>")));
        }
    }

    @Override
    public void notifyOfRemovedMetric(Metric metric, String name, MetricGroup group) {
        COUNTERS.remove(metric);
    }

    @Override
    public MetricReporter createMetricReporter(Properties properties) {
        return this;
    }

    @Override
    public void open(MetricConfig config) {}

    @Override
    public void close() {}
}
