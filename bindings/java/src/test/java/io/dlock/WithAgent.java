package io.dlock;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.dlock.DlockException.Code;
import io.dlock.testing.LocalAgent;
import java.time.Duration;
import java.util.Optional;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.api.function.Executable;

/** What the tests that need a real agent share. */
abstract class WithAgent {
    static final Duration PATIENCE = Duration.ofSeconds(60);
    static final LockOptions PLAIN = LockOptions.defaults();

    @RegisterExtension
    final LocalAgent agent = new LocalAgent("first=local://?lease=5s", "second=local://?lease=10m");

    DlockClient client;
    DlockClient other;

    @BeforeEach
    void connect() {
        client = agent.client();
        other = agent.client();
    }

    /** A thread and its result. */
    static final class Task<T> extends FutureTask<T> {
        final Thread thread = new Thread(this);

        Task(Callable<T> work) {
            super(work);
            thread.start();
        }

        Throwable failure() {
            return assertThrows(ExecutionException.class, this::get).getCause();
        }
    }

    static void eventually(Callable<Boolean> condition) throws Exception {
        long start = System.nanoTime();
        while (!condition.call()) {
            assertTrue(System.nanoTime() - start < PATIENCE.toNanos(), "it never came true");
            Thread.sleep(5);
        }
    }

    static String assertFails(Code code, Executable call) {
        DlockException failure = assertThrows(DlockException.class, call);
        assertEquals(code, failure.code(), failure.getMessage());
        return failure.getMessage();
    }

    void awaitWaiters(String name, int count) throws Exception {
        eventually(() -> other.inspect(name).waiterCount() == count);
    }

    void assertStaysBusy(String name) throws Exception {
        eventually(() -> {
            try {
                assertEquals(Optional.empty(), other.tryAcquire(name, Duration.ofMillis(300)));
                return true;
            } catch (UnavailableException lateVerdict) {
                return false;
            }
        });
    }

    boolean isFree(String name) throws InterruptedException {
        Optional<Hold> hold = other.tryAcquire(name, PLAIN.detached());
        hold.ifPresent(Hold::release);
        return hold.isPresent();
    }
}
