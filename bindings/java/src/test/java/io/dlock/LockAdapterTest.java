package io.dlock;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.dlock.DlockException.Code;
import java.util.List;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReadWriteLock;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;

/** The contracts of Lock and ReadWriteLock. */
class LockAdapterTest extends WithAgent {
    private long counter;

    @Test
    void excludesThreadsOfOneClientAndOfAnother() throws Exception {
        List<Task<Void>> tasks = IntStream.range(0, 8).mapToObj(worker -> new Task<Void>(() -> {
            Lock lock = (worker % 2 == 0 ? client : other).asLock("a");
            for (int i = 0; i < 300; i++) {
                lock.lock();
                long seen = counter;
                Thread.yield();
                counter = seen + 1;
                lock.unlock();
            }
            return null;
        })).toList();
        for (Task<Void> task : tasks) {
            task.get();
        }
        assertEquals(2400, counter);
    }

    @Test
    void isReentrantAcrossItsInstances() throws Exception {
        DistributedLock lock = client.asLock("a");
        lock.lock();
        Hold hold = lock.hold();
        assertTrue(client.asLock("a").tryLock());
        assertEquals(2, lock.getHoldCount());
        client.asLock("a").unlock();
        assertTrue(hold.isValid() && lock.isHeldByCurrentThread() && !isFree("a"));
        lock.unlock();
        assertTrue(!lock.isHeldByCurrentThread() && isFree("a"));
    }

    @Test
    void onlyTheOwnerMayUnlock() throws Exception {
        DistributedLock lock = client.asLock("a");
        assertThrows(IllegalMonitorStateException.class, lock::unlock);
        lock.lock();
        assertInstanceOf(IllegalMonitorStateException.class,
                new Task<>(Executors.callable(lock::unlock)).failure());
        assertFalse(new Task<>(lock::tryLock).get());
        assertFalse(new Task<>(() -> lock.tryLock(-1, TimeUnit.DAYS)).get());
        assertThrows(UnsupportedOperationException.class, lock::newCondition);
    }

    @Test
    void lockWaitsThroughAnInterruptAndKeepsTheFlag() throws Exception {
        Hold blocker = other.acquire("a");
        Task<Boolean> waiter = new Task<>(() -> {
            Lock lock = client.asLock("a");
            lock.lock();
            lock.unlock();
            return lock.tryLock() && Thread.interrupted();
        });
        awaitWaiters("a", 1);
        waiter.thread.interrupt();
        assertThrows(TimeoutException.class, () -> waiter.get(100, TimeUnit.MILLISECONDS));
        blocker.release();
        assertTrue(waiter.get());
    }

    @Test
    void interruptibleCallsHeedAFlagThatIsSetOnEntry() throws Exception {
        Lock lock = client.asLock("a");
        assertTrue(lock.tryLock(Long.MAX_VALUE, TimeUnit.DAYS));
        for (Executable call : List.<Executable>of(
                lock::lockInterruptibly, () -> lock.tryLock(0, TimeUnit.SECONDS))) {
            Thread.currentThread().interrupt();
            assertThrows(InterruptedException.class, call);
            assertFalse(Thread.interrupted());
        }
    }

    @Test
    void aLostLockSaysSoAndCanBeTakenAgainAfterItsUnlock() throws Exception {
        DistributedLock lock = client.asLock("a");
        lock.lock();
        agent.lose(lock.hold());
        assertFalse(lock.isHeldByCurrentThread());
        assertThrows(LockLostException.class, lock::lock);
        assertThrows(LockLostException.class, lock::unlock);
        lock.lock();
        assertTrue(lock.isHeldByCurrentThread());
    }

    @Test
    void readersShareAndAnUpgradeIsRefused() throws Exception {
        ReadWriteLock lock = client.asReadWriteLock("a");
        lock.readLock().lock();
        assertTrue(new Task<>(lock.readLock()::tryLock).get());
        assertFalse(lock.writeLock().tryLock());
        assertFails(Code.INVALID, lock.writeLock()::lock);
        assertThrows(IllegalMonitorStateException.class, lock.writeLock()::unlock);
    }

    @Test
    void aWriterMayDowngrade() throws Exception {
        ReadWriteLock lock = client.asReadWriteLock("a");
        lock.writeLock().lock();
        lock.readLock().lock();
        lock.writeLock().unlock();
        assertFalse(isFree("a"));
        lock.readLock().unlock();
        assertTrue(isFree("a"));
    }
}
