package io.dlock;

import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Condition;
import java.util.concurrent.locks.Lock;

/**
 * A re-entrant {@link Lock} across processes, owned by the thread that took it. All such objects of
 * one client, name and mode are the same lock, so one may unlock what another locked.
 *
 * <p>Only a lock that is held by someone else makes a try return false. Any other failure is a
 * {@link DlockException}, and so is locking again after the hold was lost.
 */
public final class DistributedLock implements Lock {
    private static final Duration AS_GOOD_AS_FOR_EVER = Duration.ofDays(3650);

    private final DlockClient client;
    private final List<String> names;
    private final LockOptions options;
    /** Each thread's holds, innermost first. Only a key's own thread touches its value. */
    private final Map<Owners.Key, Deque<Hold>> nests;

    DistributedLock(DlockClient client, String name, LockOptions options,
            Map<Owners.Key, Deque<Hold>> nests) {
        this.client = client;
        this.names = List.of(name);
        this.options = options.reentrant();
        this.nests = nests;
    }

    /** Waits for as long as it takes. An interrupt keeps its place, and the flag stays set. */
    @Override
    public void lock() {
        push(client.takeUninterruptibly(call(Fields.NO_LIMIT, false)));
    }

    @Override
    public void lockInterruptibly() throws InterruptedException {
        push(client.take(call(Fields.NO_LIMIT, false)));
    }

    @Override
    public boolean tryLock() {
        return push(client.takeUninterruptibly(call(0, true)));
    }

    @Override
    public boolean tryLock(long time, TimeUnit unit) throws InterruptedException {
        Duration wait = Duration.ofNanos(Math.max(0, unit.toNanos(time)));
        long waitMs = wait.compareTo(AS_GOOD_AS_FOR_EVER) > 0
                ? Fields.NO_LIMIT : Fields.millis("wait", wait);
        return push(client.take(call(waitMs, true)));
    }

    /**
     * Undoes the calling thread's latest lock.
     *
     * @throws IllegalMonitorStateException if the thread has not locked it
     * @throws LockLostException if the hold had been lost; the unlock still counts
     */
    @Override
    public void unlock() {
        Deque<Hold> nest = ownNest();
        Hold hold = nest.pop();
        if (nest.isEmpty()) {
            nests.remove(key());
        }
        hold.close();
    }

    /** Always throws {@link UnsupportedOperationException}: no signal crosses processes. */
    @Override
    public Condition newCondition() {
        throw new UnsupportedOperationException(
                "a distributed lock has no conditions: see DlockClient.watch");
    }

    /**
     * Returns the calling thread's hold, for its token and loss notice. End it with {@link
     * #unlock}.
     *
     * @throws IllegalMonitorStateException if the thread has not locked it
     */
    public Hold hold() {
        return ownNest().getLast();
    }

    /** Returns whether the calling thread has locked it, and the hold is still valid. */
    public boolean isHeldByCurrentThread() {
        Deque<Hold> nest = nests.get(key());
        return nest != null && nest.getFirst().isValid();
    }

    /** Returns how many unlocks the calling thread owes, whether or not its hold was lost. */
    public int getHoldCount() {
        Deque<Hold> nest = nests.get(key());
        return nest == null ? 0 : nest.size();
    }

    private AcquireCall call(long waitMs, boolean busyIsNull) {
        return new AcquireCall(names, waitMs, options, busyIsNull);
    }

    private Owners.Key key() {
        return new Owners.Key(options, names.get(0));
    }

    private boolean push(Hold hold) {
        if (hold != null) {
            nests.computeIfAbsent(key(), absent -> new ArrayDeque<>(2)).push(hold);
        }
        return hold != null;
    }

    private Deque<Hold> ownNest() {
        Deque<Hold> nest = nests.get(key());
        if (nest == null) {
            throw new IllegalMonitorStateException(
                    "this thread has not locked " + Fields.quote(names.get(0)));
        }
        return nest;
    }
}
