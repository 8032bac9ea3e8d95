package io.dlock;

import java.time.Duration;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * One caller's possession of a lock, from its grant until its release or its loss. The agent keeps
 * it alive. Any thread may use or release it, and a second release does nothing. A hold that is
 * never released lasts until its client is closed or the process ends.
 */
public final class Hold implements AutoCloseable {
    /** Orders a release before the next grant in this JVM, as a monitor would, across clients. */
    private static final AtomicInteger HAND_OVERS = new AtomicInteger();

    private final Session session;
    private final Grant grant;
    private final List<String> names;
    private final AtomicBoolean released = new AtomicBoolean();
    private volatile Owners.Tenure tenure;
    private volatile Grant.Notice notice;
    private volatile boolean lostWhileOpen;

    Hold(Session session, Grant grant, List<String> names) {
        this.session = session;
        this.grant = grant;
        this.names = names;
        HAND_OVERS.get();
    }

    /**
     * Returns a further handle on a grant that the calling thread has, which is counted already.
     */
    static Hold reenter(Session session, Owners.Tenure tenure, List<String> names) {
        Hold hold = new Hold(session, tenure.grant, names);
        hold.tenure = tenure;
        if (!hold.isValid()) {
            hold.releaseUnconfirmed();
        }
        return hold;
    }

    void tieToThread(LockOptions options) {
        tenure = session.owners.add(grant, options);
    }

    void discard() {
        session.locked(() -> session.grants.discard(grant));
    }

    /** Returns the lock's name; of several, the first. */
    public String name() {
        return names.get(0);
    }

    /**
     * Returns the fencing token; of several names, the first one's. An exclusive hold's token is
     * above that of every earlier hold of the name, so a store can refuse a holder that is out of
     * date. It can exceed 2<sup>53</sup>: put it in JSON as a string.
     */
    public long token() {
        return tokenOf(name());
    }

    /** Returns each name's fencing token, in the order in which the names were given. */
    public Map<String, Long> tokens() {
        Map<String, Long> tokens = new LinkedHashMap<>();
        names.forEach(name -> tokens.put(name, tokenOf(name)));
        return Collections.unmodifiableMap(tokens);
    }

    private long tokenOf(String name) {
        return grant.granted.getTokens(grant.names.indexOf(name));
    }

    /** Returns whether the hold is neither released nor lost. It reads a clock, and asks nobody. */
    public boolean isValid() {
        return !released.get() && isGrantValid();
    }

    /** Returns how long the hold stays valid if it is never extended again; zero if it is not. */
    public Duration remaining() {
        long leftUs = isValid() ? grant.deadlineUs() - session.clock.now() : 0;
        return Duration.ofNanos(1000 * Math.max(leftUs, 0));
    }

    private boolean isGrantValid() {
        if (grant.deadlineUs() > session.clock.now()) {
            return grant.isLive();
        }
        session.enter();
        try {
            return session.grants.check(grant);
        } finally {
            session.leave();
        }
    }

    /**
     * Returns a stage that completes, with the cause, if the hold is lost: a fifth of a lease
     * before anyone else can be granted the lock. It never completes if the hold is released or the
     * client is closed first. What depends on it may block, and delays no other hold's notice.
     */
    public CompletionStage<LockLostException> lost() {
        return notice().stage.minimalCompletionStage();
    }

    /** Waits for at most {@code wait} for the hold to be lost, and returns whether it is. */
    public boolean awaitLost(Duration wait) throws InterruptedException {
        long waitMs = Fields.millis("wait", wait);
        return notice().lost.await(waitMs, TimeUnit.MILLISECONDS)
                || !released.get() && !isGrantValid() && grant.state == Grant.State.LOST;
    }

    private Grant.Notice notice() {
        if (notice == null) {
            session.locked(() -> {
                if (notice == null) {
                    notice = new Grant.Notice();
                    if (!released.get() || lostWhileOpen) {
                        session.grants.subscribe(grant, notice);
                    }
                }
            });
        }
        return notice;
    }

    /**
     * Releases the lock, and waits for a few seconds at most until that is confirmed. An interrupt
     * does not stop it.
     *
     * @throws LockLostException if the hold had been lost
     * @throws UnavailableException if no confirmation came; the hold was valid to its end, and the
     *     lock frees itself within a lease
     */
    public void release() {
        if (letGo()) {
            session.poller.callUninterruptibly(new ReleaseCall(grant));
        }
    }

    /** Like {@link #release}, without blocking. Cancelling the future does not stop the release. */
    public CompletableFuture<Void> releaseAsync() {
        try {
            return letGo() ? session.poller.callAsync(new ReleaseCall(grant))
                    : CompletableFuture.completedFuture(null);
        } catch (DlockException failure) {
            return CompletableFuture.failedFuture(failure);
        }
    }

    /**
     * Releases the lock with no wait for the answer, which saves a round trip. A try on another
     * host may still find the lock held just afterwards.
     *
     * @throws LockLostException if the hold is known to have been lost
     */
    public void releaseUnconfirmed() {
        if (!letGo()) {
            return;
        }
        session.enter();
        try {
            Failure failure = session.grants.surrender(grant);
            if (failure != null) {
                throw failure.toException();
            }
            session.grants.releaseUnconfirmed(grant);
        } finally {
            session.leave();
        }
    }

    /**
     * Like {@link #release}, but silent when no confirmation comes, since the work was protected.
     *
     * @throws LockLostException if the hold had been lost
     */
    @Override
    public void close() {
        try {
            release();
        } catch (UnavailableException ignored) {
            // The lock frees itself within a lease.
        }
    }

    /** Closes this handle, and returns whether the grant is now to be released. */
    private boolean letGo() {
        if (!released.compareAndSet(false, true)) {
            return false;
        }
        HAND_OVERS.incrementAndGet();
        if (notice != null) {
            session.locked(() -> session.grants.unsubscribe(grant, notice));
        }
        lostWhileOpen = grant.state == Grant.State.LOST;
        if (tenure == null || session.owners.leave(tenure)) {
            return true;
        }
        // With no failure, another thread has just released the last handle.
        if (!isGrantValid() && grant.failure != null) {
            throw grant.failure.toException();
        }
        return false;
    }

    @Override
    public String toString() {
        return "Hold[" + Fields.quote(name()) + ", token " + token() + "]";
    }
}
