package io.dlock.testing;

import io.dlock.DlockClient;
import io.dlock.DlockException;
import io.dlock.Hold;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.stream.Stream;
import org.junit.jupiter.api.extension.AfterEachCallback;
import org.junit.jupiter.api.extension.BeforeEachCallback;
import org.junit.jupiter.api.extension.ExtensionContext;

/**
 * A JUnit 5 extension that gives each test a real agent of its own, on {@code local://}.
 *
 * <pre>
 * &#64;RegisterExtension
 * final LocalAgent agent = new LocalAgent();
 *
 * &#64;Test
 * void stopsWhenTheLockIsLost() throws Exception {
 *     Hold hold = agent.client().acquire("report");
 *     agent.lose(hold);
 *     assertFalse(hold.isValid());
 * }
 * </pre>
 *
 * <p>It runs the program in the system property {@code dlock.program}, or else {@code dlock} from
 * the PATH.
 */
public final class LocalAgent implements BeforeEachCallback, AfterEachCallback {
    private static final Duration PATIENCE = Duration.ofSeconds(30);
    private static final Duration GLANCE = Duration.ofMillis(200);

    private final List<String> backends;
    private final Queue<DlockClient> clients = new ConcurrentLinkedQueue<>();
    private Path folder;
    private Process process;
    private DlockClient own;

    /** Uses {@code local://}. */
    public LocalAgent() {
        this("local://");
    }

    /** Uses these back ends instead, each written as for {@code dlock agent --backend}. */
    public LocalAgent(String... backends) {
        this.backends = List.of(backends);
    }

    /** Returns the agent's URL, for code that creates its own client. */
    public String url() {
        if (folder == null) {
            throw new IllegalStateException(
                    "the agent runs only during a test: put it in a @RegisterExtension field");
        }
        return "unix://" + folder.resolve("agent.sock");
    }

    /** Returns a new client, which is closed after the test. Two of them act as two processes. */
    public DlockClient client() {
        DlockClient client = DlockClient.create(url());
        clients.add(client);
        return client;
    }

    /** Makes a hold on the first back end lost, and returns once its holder can tell. */
    public void lose(Hold hold) throws InterruptedException {
        own.breakLock("", hold.name(), hold.token(), "a test made it lost");
        if (!hold.awaitLost(hold.isValid() ? PATIENCE : Duration.ZERO)) {
            throw new IllegalStateException(hold + " is not held on this agent's first back end");
        }
    }

    /** Makes every hold of a name lost, and returns how many there were. They learn of it soon. */
    public int lose(String name) throws InterruptedException {
        return own.breakLock(name, "a test made it lost");
    }

    @Override
    public void beforeEach(ExtensionContext context) throws IOException, InterruptedException {
        folder = Files.createTempDirectory("dlock");
        Path log = folder.resolve("log");
        List<String> command = new ArrayList<>(List.of(System.getProperty("dlock.program", "dlock"),
                "agent", "--socket", folder.resolve("agent.sock").toString()));
        backends.forEach(backend -> command.addAll(List.of("--backend", backend)));
        ProcessBuilder builder = new ProcessBuilder(command)
                .redirectErrorStream(true).redirectOutput(log.toFile());
        // Settings that are meant for the host's real agent must not reach this one.
        builder.environment().keySet().removeIf(name -> name.startsWith("DLOCK_"));
        try {
            process = builder.start();
        } catch (IOException missing) {
            throw new IOException("cannot run " + command.get(0)
                    + ": install dlock, or set the system property dlock.program", missing);
        }
        own = client();
        awaitReady(log);
    }

    private void awaitReady(Path log) throws IOException, InterruptedException {
        long start = System.nanoTime();
        while (true) {
            try {
                own.awaitReady(GLANCE);
                return;
            } catch (DlockException notYet) {
                if (!process.isAlive() || System.nanoTime() - start > PATIENCE.toNanos()) {
                    throw new IOException(
                            "the agent did not start:\n" + Files.readString(log), notYet);
                }
            }
        }
    }

    @Override
    public void afterEach(ExtensionContext context) throws IOException {
        for (DlockClient client = clients.poll(); client != null; client = clients.poll()) {
            client.close();
        }
        if (process != null) {
            process.destroyForcibly().onExit().join();
        }
        if (folder != null) {
            try (Stream<Path> files = Files.list(folder)) {
                for (Path file : files.toList()) {
                    Files.delete(file);
                }
            }
            Files.delete(folder);
            folder = null;
        }
    }
}
