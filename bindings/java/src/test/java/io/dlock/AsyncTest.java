package io.dlock;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.dlock.DlockException.Code;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import org.junit.jupiter.api.Test;

/** Futures, and the threads that users' code runs on. */
class AsyncTest extends WithAgent {
    @Test
    void aFutureGetsTheLockWhenItIsFreed() throws Exception {
        Hold first = other.acquire("a");
        CompletableFuture<Hold> second = client.acquireAsync("a", PATIENCE);
        assertEquals(Optional.empty(), client.tryAcquireAsync("a").get());
        assertEquals(first.token(), client.inspectAsync("a").get().holders().get(0).token());
        first.releaseAsync().get();
        assertTrue(second.get().token() > first.token());
    }

    @Test
    void refusalsArriveInTheFuture() {
        for (Future<?> refused : List.of(client.acquireAsync("a", PLAIN.reentrant()),
                client.acquireAsync("a", Duration.ofSeconds(-1)), client.tryAcquireAsync(""))) {
            assertFails(Code.INVALID, () -> {
                throw assertThrows(ExecutionException.class, refused::get).getCause();
            });
        }
    }

    @Test
    void aFutureThatTimesOutLeavesTheQueue() throws Exception {
        other.acquire("a");
        CompletableFuture<Hold> waiting = client.acquireAsync("a");
        awaitWaiters("a", 1);
        waiting.orTimeout(1, TimeUnit.MILLISECONDS);
        awaitWaiters("a", 0);
    }

    @Test
    void aCancelThatRacesTheGrantLeaksNothing() throws Exception {
        Random random = new Random(1);
        int cancelled = 0;
        for (int i = 0; i < 4000; i++) {
            CompletableFuture<?> future = i % 2 == 0 ? client.acquireAsync("race/" + i)
                    : client.tryAcquireAsync("race/" + i);
            if (i % 3 > 0) {
                LockSupport.parkNanos(random.nextInt(150_000));
            }
            if (future.cancel(false)) {
                cancelled++;
            } else {
                Object won = future.get();
                Object hold = won instanceof Optional<?> tried ? tried.get() : won;
                ((Hold) hold).releaseUnconfirmed();
            }
        }
        assertTrue(cancelled > 0);
        eventually(() -> other.list("race/").isEmpty());
    }

    @Test
    void aContinuationMayBlockOnTheSameClient() throws Exception {
        Hold blocker = other.acquire("a");
        CompletableFuture<String> thread = client.acquireAsync("a").thenApply(hold -> {
            client.acquireAsync("b").join().release();
            hold.release();
            return Thread.currentThread().getName();
        });
        blocker.release();
        eventually(thread::isDone);
        assertEquals("dlock-callback", thread.get());
    }

    @Test
    void blockedCallbacksDelayNoOtherLossNotice() throws Exception {
        CountDownLatch told = new CountDownLatch(100);
        CompletableFuture<Void> unblocked = new CompletableFuture<>();
        List<Hold> holds = new ArrayList<>();
        for (int i = 0; i < 100; i++) {
            holds.add(client.acquire("a", PLAIN.shared().detached()));
            holds.get(i).lost().thenRun(() -> {
                told.countDown();
                unblocked.join();
            });
        }
        try {
            agent.lose("a");
            assertTrue(told.await(PATIENCE.toSeconds(), TimeUnit.SECONDS));
            assertTrue(holds.get(0).awaitLost(PATIENCE.multipliedBy(10)));
        } finally {
            unblocked.complete(null);
        }
    }
}
