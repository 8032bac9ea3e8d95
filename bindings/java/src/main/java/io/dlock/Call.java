package io.dlock;

import io.dlock.DlockException.Code;
import io.dlock.internal.Wire;
import java.net.ProtocolException;
import java.util.concurrent.CompletableFuture;

/**
 * A request that waits for its answer, on behalf of a thread or a future. It ends exactly once.
 * Guarded by the session's lock until it has ended.
 */
abstract class Call<T> {
    /** How long a call with no wait of its own gives an absent or frozen agent. */
    static final long PATIENCE_US = 3_000_000;

    final long waitMs;
    long id;
    long startedUs;
    boolean sent;
    Timers.Timer timer;
    /** Exactly one of these two is set. */
    Thread waiter;
    CompletableFuture<T> future;
    /** Whether the poller counts the waiter among the threads that are waking. */
    boolean waking;

    private T result;
    private Failure failure;
    private volatile boolean ended;

    Call(long waitMs) {
        this.waitMs = waitMs;
    }

    abstract Wire.Request.Builder request(long waitLeftMs);

    /** Takes any reply but Failed, and ends the call if it is the answer. */
    abstract void receive(Session session, Wire.Reply reply) throws ProtocolException;

    /** Runs under the session's lock. Returns false if the call has ended with nothing to send. */
    boolean begin(Session session) {
        id = session.nextId();
        return true;
    }

    /** Whether a new connection may carry the request again. */
    boolean isRepeatable() {
        return true;
    }

    /** Whether the failure is an ordinary answer, which the caller gets as null. */
    boolean expects(Code code) {
        return false;
    }

    /** Gives back a result that came too late for its future. */
    void discard(T unwanted) {
    }

    /** What a caller should know when the agent has not answered. */
    String advice() {
        return "check that `dlock agent` is running there, or set DLOCK_URL";
    }

    final long waitLeftMs(long nowUs) {
        return waitMs <= 0 ? waitMs : Math.max(1, waitMs - (nowUs - startedUs) / 1000);
    }

    final long giveUpUs() {
        return startedUs + (waitMs > 0 ? waitMs * 1000 : PATIENCE_US);
    }

    final void end(T value, Failure error) {
        result = value;
        failure = error == null || expects(error.code()) ? null : error;
        ended = true;
    }

    final boolean hasEnded() {
        return ended;
    }

    final T outcome() {
        if (failure != null) {
            throw failure.toException();
        }
        return result;
    }

    final void completeFuture() {
        if (failure != null) {
            future.completeExceptionally(failure.toException());
        } else if (!future.complete(result) && result != null) {
            discard(result);
        }
    }
}
