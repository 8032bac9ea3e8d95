package io.dlock;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/** Who reads the socket, interrupts, and virtual threads. */
class ThreadsTest extends WithAgent {
    private static boolean isAtTheSocket(Thread thread) {
        return Arrays.stream(thread.getStackTrace())
                .anyMatch(frame -> frame.getClassName().equals(Lookout.class.getName()));
    }

    @Test
    void aLoneCallerWaitsAtTheSocketAndItsInterruptHarmsNoOther() throws Exception {
        Hold bystander = client.acquire("b");
        Hold blocker = other.acquire("a");
        Task<Hold> lone = new Task<>(() -> client.acquire("a"));
        eventually(() -> isAtTheSocket(lone.thread));
        Task<Hold> follower = new Task<>(() -> client.acquire("a"));
        awaitWaiters("a", 2);
        lone.thread.interrupt();
        assertInstanceOf(InterruptedException.class, lone.failure());
        blocker.release();
        assertTrue(follower.get().isValid());
        assertFalse(isFree("b"));
        bystander.release();
    }

    @Test
    void aStormOfInterruptsLeaksNoLock() throws Exception {
        AtomicInteger cancelled = new AtomicInteger();
        Hold bystander = client.acquire("b");
        List<Task<Void>> tasks = IntStream.range(0, 6).mapToObj(worker -> new Task<Void>(() -> {
            for (int i = 0; i < 500 * (worker + 1); i++) {
                try {
                    client.acquire("storm/" + i % 3).release();
                } catch (InterruptedException interrupt) {
                    cancelled.incrementAndGet();
                }
            }
            return null;
        })).toList();
        Random random = new Random(1);
        while (!tasks.stream().allMatch(Task::isDone)) {
            tasks.get(random.nextInt(tasks.size())).thread.interrupt();
            LockSupport.parkNanos(random.nextInt(100_000));
        }
        for (Task<Void> task : tasks) {
            task.get();
        }
        assertTrue(cancelled.get() > 0);
        eventually(() -> other.list("storm/").isEmpty());
        assertFalse(isFree("b"));
        bystander.release();
    }

    @Test
    void crowdsThatComeAndGoLeaveNoRequestUnsent() throws Exception {
        ExecutorService pool = Executors.newFixedThreadPool(32);
        try {
            for (int round = 0; round < 300; round++) {
                List<Callable<Object>> crowd = IntStream.range(0, 1 + round % 32)
                        .<Callable<Object>>mapToObj(i -> () -> {
                            client.acquire("crowd/" + i).release();
                            return null;
                        }).toList();
                for (Future<Object> caller : pool.invokeAll(crowd)) {
                    caller.get();
                }
            }
        } finally {
            pool.shutdownNow();
        }
        assertEquals(List.of(), other.list("crowd/"));
    }

    @Test
    void waitingVirtualThreadsLeaveTheirOnlyCarrierFree() throws Exception {
        Process process = new ProcessBuilder(System.getProperty("java.home") + "/bin/java",
                "-Djdk.virtualThreadScheduler.parallelism=1",
                "-Djdk.virtualThreadScheduler.maxPoolSize=1",
                "-cp", System.getProperty("java.class.path"),
                VirtualCallers.class.getName(), agent.url()).redirectErrorStream(true).start();
        try {
            assertTrue(process.waitFor(PATIENCE.toSeconds(), TimeUnit.SECONDS), "it is pinned");
            assertEquals("1000\n", new String(process.getInputStream().readAllBytes()));
        } finally {
            process.destroyForcibly();
        }
    }
}
