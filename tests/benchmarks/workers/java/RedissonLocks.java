import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import java.util.List;
import java.util.concurrent.TimeUnit;
import javax.net.ssl.TrustManagerFactory;
import org.redisson.Redisson;
import org.redisson.api.RLock;
import org.redisson.api.RPermitExpirableSemaphore;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;

/** Redisson, with its watchdog and a connection for each caller. */
final class RedissonLocks implements Client {
    private static final int DEFAULT_POOL = 64;
    private static final int LEASE_SECONDS = 30;

    private final RedissonClient client;

    RedissonLocks(String target, Command setup) throws Exception {
        Config config = new Config();
        int pool = Math.max(DEFAULT_POOL, setup.number("pool"));
        String scheme = "redis://";
        if (setup.text("topology").equals("tls")) {
            scheme = "rediss://";
            config.setSslTrustManagerFactory(trusting(setup.text("ca")));
        }
        String address = scheme + target.split(",")[0];
        if (setup.text("topology").equals("cluster")) {
            config.useClusterServers().addNodeAddress(address).setMasterConnectionPoolSize(pool);
        } else {
            config.useSingleServer().setAddress(address).setConnectionPoolSize(pool);
        }
        client = Redisson.create(config);
    }

    private static TrustManagerFactory trusting(String file) throws Exception {
        KeyStore store = KeyStore.getInstance(KeyStore.getDefaultType());
        store.load(null, null);
        try (InputStream pem = Files.newInputStream(Path.of(file))) {
            store.setCertificateEntry(
                    "ca", CertificateFactory.getInstance("X.509").generateCertificate(pem));
        }
        var factory = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
        factory.init(store);
        return factory;
    }

    @Override
    public Taker lock(List<String> names, boolean shared, Run run) {
        String name = names.get(0);
        if (run.kind().equals("semaphore")) {
            return permit(name, run.permits());
        }
        RLock lock = switch (run.kind()) {
            case "fair" -> client.getFairLock(name);
            case "read-write" -> shared
                    ? client.getReadWriteLock(name).readLock()
                    : client.getReadWriteLock(name).writeLock();
            case "lock-all" ->
                client.getMultiLock(names.stream().map(client::getLock).toArray(RLock[]::new));
            default -> client.getLock(name);
        };
        return () -> {
            lock.lock();
            return lock::unlock;
        };
    }

    /** Of its two semaphores, only this one gets a crashed holder's permit back. */
    private Taker permit(String name, int permits) {
        RPermitExpirableSemaphore semaphore = client.getPermitExpirableSemaphore(name);
        semaphore.trySetPermits(permits);
        return () -> {
            String permit = semaphore.acquire(LEASE_SECONDS, TimeUnit.SECONDS);
            return () -> semaphore.release(permit);
        };
    }

    @Override
    public void close() {
        client.shutdown();
    }
}
