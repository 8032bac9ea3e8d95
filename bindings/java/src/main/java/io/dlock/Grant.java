package io.dlock;

import io.dlock.internal.Wire;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;

/**
 * What the agent granted; each {@link Hold} is a handle on one. Only {@link Grants} changes it,
 * under the session's lock. The volatile fields let a check of validity do without that lock.
 */
final class Grant {
    /** No state leads back to an earlier one, except CLAIMING to HELD. */
    enum State {
        HELD,
        /** Its connection has ended, and no later one has confirmed it yet. */
        CLAIMING,
        /** Released with no connection: the next one claims it, only to release it. */
        LEAVING,
        LOST,
        ENDED
    }

    /** A deadline that grants share. It stops moving when its connection ends. */
    static final class Lease {
        final long id;
        final Set<Grant> grants = new HashSet<>();
        volatile long deadlineUs;
        Timers.Timer timer;

        Lease(long id) {
            this.id = id;
        }
    }

    /** One handle's news of a loss. Threads wait on the latch, which no callback can delay. */
    static final class Notice {
        final CountDownLatch lost = new CountDownLatch(1);
        final CompletableFuture<LockLostException> stage = new CompletableFuture<>();
    }

    final long id;
    final List<String> names;
    final Wire.Acquire acquire;
    final Wire.Granted granted;

    volatile State state = State.HELD;
    volatile Lease lease;
    Timers.Timer limitTimer;
    /** The connection that knows the id. */
    Connection connection;
    int claims;
    /** Why it ended, unless that was its release. */
    volatile Failure failure;
    /** The loss notices of its open handles, or null if none has asked. */
    Set<Notice> notices;

    Grant(long id, List<String> names, Wire.Acquire acquire, Wire.Granted granted) {
        this.id = id;
        this.names = names;
        this.acquire = acquire;
        this.granted = granted;
    }

    boolean isLive() {
        State now = state;
        return now == State.HELD || now == State.CLAIMING;
    }

    long deadlineUs() {
        long limitUs = granted.getLimitUs();
        return limitUs == 0 ? lease.deadlineUs : Math.min(lease.deadlineUs, limitUs);
    }
}
