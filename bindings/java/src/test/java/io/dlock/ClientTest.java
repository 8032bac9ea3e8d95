package io.dlock;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.dlock.DlockException.Code;
import java.lang.ref.WeakReference;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/** The blocking calls, where Java adds something to the conformance suite. */
class ClientTest extends WithAgent {
    @Test
    void aTryIsEmptyOnlyWhenTheLockIsBusy() throws Exception {
        try (Hold hold = client.acquire("a")) {
            assertEquals(Optional.empty(), other.tryAcquire("a"));
            assertStaysBusy("a");
            assertThrows(BusyException.class, () -> other.acquire("a", Duration.ZERO));
            assertFails(Code.INVALID, () -> other.tryAcquire(""));
        }
        assertTrue(isFree("a"));
    }

    @Test
    void aReleasedHoldLeavesNoTimerBehind() throws Exception {
        Session session = new Session(AgentAddress.parse(agent.url()));
        session.poller.start();
        try {
            AcquireCall call = new AcquireCall(List.of("a"), Fields.NO_LIMIT, PLAIN, false);
            session.poller.call(call).release();
            session.locked(() -> assertEquals(Clock.NEVER, session.timers.nextUs()));
        } finally {
            session.close();
        }
    }

    @Test
    void aHoldKnowsHowLongItHasLeft() throws Exception {
        Hold hold = client.acquire("a", PLAIN.maxHold(Duration.ofSeconds(5)));
        Duration left = hold.remaining();
        assertTrue(!left.isZero() && left.compareTo(Duration.ofSeconds(5)) <= 0, left.toString());
        hold.release();
        assertEquals(Duration.ZERO, hold.remaining());
    }

    @Test
    void theAgentIsPingedAndDiagnosed() throws Exception {
        client.ping();
        List<Finding> findings = client.diagnose();
        assertTrue(findings.stream().anyMatch(finding -> finding.text().contains("host")));
        assertTrue(findings.stream().noneMatch(f -> f.severity() == Finding.Severity.PROBLEM));
        assertFails(Code.INVALID, () -> client.diagnose("absent"));
        client.close();
        assertFails(Code.CLOSED, client::ping);
    }

    @Test
    void anAbsentAgentIsNamed() {
        try (DlockClient lonely = DlockClient.create(agent.url() + "x")) {
            String message = assertFails(
                    Code.UNAVAILABLE, () -> lonely.tryAcquire("a", Duration.ofMillis(50)));
            assertTrue(message.contains(agent.url() + "x"), message);
        }
    }

    @Test
    void valuesThatTheWireWouldChangeAreRefused() {
        assertFails(Code.INVALID, () -> client.acquire("a\ud800"));
        assertFails(Code.INVALID, () -> client.acquire("a", Duration.ofNanos(-1)));
        assertFails(Code.INVALID, () -> client.acquire("a", Duration.ofSeconds(Long.MAX_VALUE)));
        assertFails(Code.INVALID, () -> client.acquireAll(List.of()));
        assertFails(Code.INVALID, () -> PLAIN.permits(0));
        assertFails(Code.LIMIT, () -> client.acquire("a".repeat(2 << 20)));
        assertEquals(1, PLAIN.maxHold(Duration.ofNanos(1)).fields().getMaxHoldMs());
    }

    @Test
    void reentryOnPartOfAHoldGivesThatPartsToken() throws Exception {
        Hold both = client.acquireAll(List.of("b", "a"), PLAIN.reentrant());
        Hold part = client.acquire("a", PLAIN.reentrant());
        assertEquals(List.of("b", "a"), List.copyOf(both.tokens().keySet()));
        assertEquals(Map.of("a", both.tokens().get("a")), part.tokens());
        both.release();
        assertFalse(both.isValid() || isFree("a"));
        part.release();
        assertTrue(isFree("a") && isFree("b"));
    }

    @Test
    void onlyAThreadThatWouldWaitForItselfIsRefused() throws Exception {
        String name = "a\u001b[2J";
        client.acquire(name);
        assertFalse(assertFails(Code.INVALID, () -> client.acquire(name)).contains("\u001b"));
        assertTrue(client.acquire(name, PLAIN.backend("second")).isValid());
        Hold passedOn = client.acquire("b", PLAIN.detached());
        Task<Void> releaser = new Task<>(() -> {
            awaitWaiters("b", 1);
            return passedOn.releaseAsync().get();
        });
        assertTrue(client.acquire("b").token() > passedOn.token());
        releaser.get();
    }

    @Test
    void aLossReachesOnlyTheHandlesThatAreOpen() throws Exception {
        Hold outer = client.acquire("a", PLAIN.reentrant());
        Hold inner = client.acquire("a", PLAIN.reentrant());
        CompletableFuture<LockLostException> innerLoss = inner.lost().toCompletableFuture();
        inner.release();
        assertEquals(1, agent.lose("a"));
        assertEquals(Code.LOST, outer.lost().toCompletableFuture().get().code());
        assertFalse(innerLoss.isDone() || inner.awaitLost(Duration.ZERO));
        assertThrows(LockLostException.class, outer::close);
        outer.close();
    }

    @Test
    void aWatchOutlivesAListenerThatThrowsAndEndsAtClose() throws Exception {
        BlockingQueue<LockInfo> seen = new LinkedBlockingQueue<>();
        Watch watch = other.watch("leader", lock -> {
            Thread.currentThread().setUncaughtExceptionHandler((thread, failure) -> seen.add(lock));
            throw new IllegalStateException();
        });
        assertEquals(List.of(), seen.take().holders());
        Hold hold = client.acquire("leader", PLAIN.note("10.0.0.1:80"));
        Party leader = seen.take().holders().get(0);
        assertEquals(List.of(hold.token(), "10.0.0.1:80", ProcessHandle.current().pid()),
                List.of(leader.token(), leader.note(), leader.pid()));
        assertTrue(leader.command().matches("java \\S+"), leader.command());
        watch.close();
        assertNull(watch.ended().toCompletableFuture().get());
    }

    @Test
    void theGarbageCollectorFreesNoLock() throws Exception {
        DlockClient dropped = DlockClient.create(agent.url());
        dropped.acquire("a");
        WeakReference<DlockClient> collected = new WeakReference<>(dropped);
        dropped = null;
        eventually(() -> {
            System.gc();
            return collected.get() == null;
        });
        assertStaysBusy("a");
        agent.lose("a");
    }

    @Test
    void closingLeavesNoThreadOrDescriptor() throws Exception {
        isFree("a");
        Set<Thread> threads = Thread.getAllStackTraces().keySet();
        int descriptors = Path.of("/proc/self/fd").toFile().list().length;
        for (int i = 0; i < 50; i++) {
            try (DlockClient brief = DlockClient.create(agent.url())) {
                brief.acquire("a");
            }
        }
        assertTrue(Path.of("/proc/self/fd").toFile().list().length < descriptors + 10);
        assertTrue(Thread.getAllStackTraces().keySet().stream().noneMatch(
                thread -> thread.getName().equals("dlock-io") && !threads.contains(thread)));
    }

    @Test
    void oneClientHoldsAndListsAHundredThousandLocks() throws Exception {
        LockOptions longLease = PLAIN.backend("second");
        List<CompletableFuture<Hold>> holds = IntStream.range(0, 100_000)
                .mapToObj(i -> client.acquireAsync("n/" + i, longLease)).toList();
        assertTrue(holds.stream().allMatch(hold -> hold.join().isValid()));
        assertEquals(100_000, other.list("second", "n/").size());
        holds.forEach(hold -> hold.join().releaseUnconfirmed());
        eventually(() -> other.list("second", "n/").isEmpty());
    }
}
