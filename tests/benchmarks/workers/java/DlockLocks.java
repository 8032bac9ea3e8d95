import io.dlock.DlockClient;
import io.dlock.Hold;
import io.dlock.LockOptions;
import java.time.Duration;
import java.util.List;

/** dlock, through an agent. */
final class DlockLocks implements Client {
    private final DlockClient client;

    DlockLocks(String url) throws InterruptedException {
        client = DlockClient.create(url);
        client.awaitReady(Duration.ofMinutes(1));
    }

    @Override
    public Taker lock(List<String> names, boolean shared, Run run) {
        LockOptions plain = LockOptions.defaults();
        LockOptions options = switch (run.kind()) {
            case "fair" -> plain.fair();
            case "semaphore" -> plain.permits(run.permits());
            default -> shared ? plain.shared() : plain;
        };
        return () -> {
            Hold hold = names.size() == 1
                    ? client.acquire(names.get(0), options) : client.acquireAll(names, options);
            return run.unconfirmed() ? hold::releaseUnconfirmed : hold::release;
        };
    }

    @Override
    public void close() {
        client.close();
    }
}
