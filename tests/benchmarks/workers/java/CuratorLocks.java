import java.util.List;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessLock;
import org.apache.curator.framework.recipes.locks.InterProcessMultiLock;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.recipes.locks.InterProcessReadWriteLock;
import org.apache.curator.framework.recipes.locks.InterProcessSemaphoreV2;
import org.apache.curator.retry.ExponentialBackoffRetry;

/** Curator's recipes, set up as in its guide. */
final class CuratorLocks implements Client {
    private final CuratorFramework client;

    CuratorLocks(String target) throws InterruptedException {
        client = CuratorFrameworkFactory.newClient(target, new ExponentialBackoffRetry(1000, 3));
        client.start();
        client.blockUntilConnected();
    }

    @Override
    public Taker lock(List<String> names, boolean shared, Run run) {
        // At the root, since it makes a new lock's ancestors one round trip at a time.
        String path = "/" + names.get(0);
        if (run.kind().equals("semaphore")) {
            return new InterProcessSemaphoreV2(client, path, run.permits())::acquire;
        }
        InterProcessLock lock = switch (run.kind()) {
            case "read-write" -> shared
                    ? new InterProcessReadWriteLock(client, path).readLock()
                    : new InterProcessReadWriteLock(client, path).writeLock();
            case "lock-all" ->
                new InterProcessMultiLock(client, names.stream().map(name -> "/" + name).toList());
            default -> new InterProcessMutex(client, path);
        };
        return () -> {
            lock.acquire();
            return lock::release;
        };
    }

    @Override
    public void close() {
        client.close();
    }
}
