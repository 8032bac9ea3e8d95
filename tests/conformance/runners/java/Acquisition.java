import io.dlock.DlockClient;
import io.dlock.Hold;
import io.dlock.LockOptions;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;

/** One acquire command: its words, and the interrupt that may cancel it. */
final class Acquisition {
    private static final ScheduledExecutorService TIMER = Executors.newScheduledThreadPool(1);

    final List<String> names = new ArrayList<>();
    private LockOptions options = LockOptions.defaults();
    private Duration wait;
    private long cancelAfterUs = -1;
    private boolean returned;

    Acquisition(List<String> words) {
        for (String word : words) {
            String[] pair = word.split("=", 2);
            set(pair[0], pair[1]);
        }
        if (!words.contains("scoped=1") && !words.contains("reentrant=1")) {
            options = options.detached();
        }
    }

    private void set(String key, String value) {
        switch (key) {
            case "name" -> names.add(value);
            case "wait" -> wait = Commands.time(value);
            case "shared" -> options = options.shared();
            case "fair" -> options = options.fair();
            case "reentrant" -> options = options.reentrant();
            case "permits" -> options = options.permits(Integer.parseInt(value));
            case "min_hold" -> options = options.minHold(Commands.time(value));
            case "max_hold" -> options = options.maxHold(Commands.time(value));
            case "note" -> options = options.note(value);
            case "backend" -> options = options.backend(value);
            case "cancel_after" -> cancelAfterUs = Long.parseLong(value);
            default -> {
                if (!key.equals("scoped")) {
                    throw new IllegalArgumentException("no option " + key);
                }
            }
        }
    }

    Hold run(DlockClient client) throws InterruptedException {
        if (cancelAfterUs >= 0) {
            Thread actor = Thread.currentThread();
            TIMER.schedule(() -> interrupt(actor), cancelAfterUs, TimeUnit.MICROSECONDS);
        }
        try {
            return wait == null
                    ? client.acquireAll(names, options) : client.acquireAll(names, wait, options);
        } finally {
            stopInterrupts();
        }
    }

    private synchronized void interrupt(Thread actor) {
        if (!returned) {
            actor.interrupt();
        }
    }

    private synchronized void stopInterrupts() {
        returned = true;
        Thread.interrupted();
    }
}
