import java.lang.reflect.Field;
import java.net.URL;
import java.net.URLClassLoader;
import java.util.List;
import org.apache.flink.runtime.execution.librarycache.BlobLibraryCacheManager.ClassLoaderFactory;
import org.apache.flink.runtime.minicluster.MiniCluster;

/**
 * One class loader for every job. Flink caches the classes that it generates from SQL by class loader, and gives each job its own.
 * A measured run would then start with classes that the JIT compiler has never seen, however long the warm-up was.
 */
class SharedClassLoader extends URLClassLoader {
    private SharedClassLoader() {
        super(new URL[0], SharedClassLoader.class.getClassLoader());
    }

    /** Flink has no setting for this, so it replaces a private field of each task manager. */
    static void install(MiniCluster cluster) throws ReflectiveOperationException {
        SharedClassLoader loader = new SharedClassLoader();
        ClassLoaderFactory factory = jars -> loader;
        for (Object taskManager : (List<?>) field(cluster, "taskManagers").get(cluster)) {
            Object libraries = field(taskManager, "libraryCacheManager").get(taskManager);
            field(libraries, "classLoaderFactory").set(libraries, factory);
        }
    }

    private static Field field(Object owner, String name) throws NoSuchFieldException {
        Field field = owner.getClass().getDeclaredField(name);
        field.setAccessible(true);
        return field;
    }

    @Override
    public void close() {
        // The next job needs it.
    }
}
