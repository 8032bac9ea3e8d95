import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessLock;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.recipes.locks.InterProcessReadWriteLock;
import org.apache.curator.retry.RetryOneTime;

/**
 * Curator's locks, driven by lines: "acquire KIND PATH SECONDS" or "release KIND PATH", where KIND
 * is mutex, read or write. Each is answered with "true" or "false".
 */
public final class CuratorPeer {
    private final CuratorFramework client;
    private final Map<String, InterProcessMutex> mutexes = new HashMap<>();
    private final Map<String, InterProcessReadWriteLock> pairs = new HashMap<>();

    private CuratorPeer(CuratorFramework client) {
        this.client = client;
    }

    private InterProcessLock lock(String kind, String path) {
        if (kind.equals("mutex")) {
            return mutexes.computeIfAbsent(path, key -> new InterProcessMutex(client, key));
        }
        var pair = pairs.computeIfAbsent(path, key -> new InterProcessReadWriteLock(client, key));
        return kind.equals("read") ? pair.readLock() : pair.writeLock();
    }

    private boolean obey(String[] words) throws Exception {
        InterProcessLock lock = lock(words[1], words[2]);
        if (words[0].equals("acquire")) {
            long millis = (long) (Double.parseDouble(words[3]) * 1000);
            return lock.acquire(millis, TimeUnit.MILLISECONDS);
        }
        lock.release();
        return true;
    }

    public static void main(String[] arguments) throws Exception {
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        try (var client = CuratorFrameworkFactory.newClient(arguments[0], new RetryOneTime(100))) {
            client.start();
            client.blockUntilConnected();
            CuratorPeer peer = new CuratorPeer(client);
            for (String line = input.readLine(); line != null; line = input.readLine()) {
                System.out.println(peer.obey(line.split(" ")));
            }
        }
    }
}
