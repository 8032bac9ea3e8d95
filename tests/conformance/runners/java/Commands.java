import io.dlock.DlockClient;
import io.dlock.DlockException;
import io.dlock.Hold;
import io.dlock.LockInfo;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.locks.LockSupport;

/** What each of the suite's commands means in Java. */
final class Commands {
    private final Map<String, Hold> holds = new ConcurrentHashMap<>();
    /** Each watch's states, and last the exception that ended it. */
    private final Map<String, BlockingQueue<Object>> watches = new ConcurrentHashMap<>();
    private volatile DlockClient client;

    List<?> run(String verb, List<String> words) throws InterruptedException, IOException {
        String subject = words.isEmpty() ? "" : words.get(0);
        return switch (verb) {
            case "acquire" -> acquire(subject, new Acquisition(words.subList(1, words.size())));
            case "valid" -> flag(holds.get(subject).isValid());
            case "wait_lost" -> flag(holds.get(subject).awaitLost(time(words.get(1))));
            case "inspect" -> describe(client.inspect(subject));
            case "list" -> client.list(subject).stream().map(LockInfo::name).toList();
            case "break" -> List.of(client.breakLock(subject, "conformance"));
            case "next" -> next(watches.get(subject));
            default -> {
                perform(verb, subject, words);
                yield List.of();
            }
        };
    }

    private void perform(String verb, String subject, List<String> words)
            throws InterruptedException, IOException {
        switch (verb) {
            case "open" -> open(subject);
            case "close" -> client.close();
            case "release" -> release(holds.get(subject), words.size() == 1);
            case "on_lost" -> onLost(subject, time(words.get(1)));
            case "watch" -> watch(subject, words.get(1));
            case "count" -> count(subject, Path.of(words.get(1)), Integer.parseInt(words.get(2)));
            default -> throw new IllegalArgumentException("no command " + verb);
        }
    }

    static Duration time(String millis) {
        return Duration.ofMillis(Long.parseLong(millis));
    }

    private static List<?> flag(boolean set) {
        return List.of(set ? 1 : 0);
    }

    private void open(String url) {
        if (client != null) {
            client.close();
        }
        client = DlockClient.create(url);
    }

    private List<?> acquire(String label, Acquisition acquisition) throws InterruptedException {
        Hold hold = acquisition.run(client);
        holds.put(label, hold);
        return acquisition.names.stream().map(hold.tokens()::get).toList();
    }

    private static void release(Hold hold, boolean confirmed) {
        if (confirmed) {
            hold.release();
        } else {
            hold.releaseUnconfirmed();
        }
    }

    private void onLost(String label, Duration sleep) {
        Thread actor = Thread.currentThread();
        Runnable callback = () -> {
            Runner.say("*", "lost", List.of(label));
            LockSupport.parkNanos(sleep.toNanos());
        };
        // A stage that is complete already runs its action on the caller.
        holds.get(label).lost().thenRun(() -> {
            if (Thread.currentThread() == actor) {
                new Thread(callback).start();
            } else {
                callback.run();
            }
        });
    }

    private void watch(String label, String name) throws InterruptedException {
        BlockingQueue<Object> states = new LinkedBlockingQueue<>();
        watches.put(label, states);
        client.watch(name, states::add).ended()
                .whenComplete((closed, failure) -> states.add(failure.getCause()));
    }

    private static List<?> next(BlockingQueue<Object> states) throws InterruptedException {
        Object state = states.take();
        if (state instanceof DlockException failure) {
            states.add(failure);
            throw failure;
        }
        return describe((LockInfo) state);
    }

    private static List<?> describe(LockInfo lock) {
        List<Object> words = new ArrayList<>(List.of(lock.holderCount(), lock.waiterCount()));
        lock.holders().forEach(
                holder -> words.addAll(List.of(holder.token(), holder.pid(), holder.note())));
        return words;
    }

    private void count(String name, Path file, int times) throws InterruptedException, IOException {
        for (int i = 0; i < times; i++) {
            try (Hold hold = client.acquire(name)) {
                String[] numbers = Files.readString(file).strip().split(" ");
                if (hold.token() <= Long.parseLong(numbers[1])) {
                    throw new IllegalStateException(hold + " follows the token " + numbers[1]);
                }
                Files.writeString(file, Long.parseLong(numbers[0]) + 1 + " " + hold.token());
            }
        }
    }
}
