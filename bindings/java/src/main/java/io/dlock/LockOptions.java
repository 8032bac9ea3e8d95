package io.dlock;

import io.dlock.internal.Wire;
import java.time.Duration;

/**
 * How to take a lock. Immutable: each method returns a changed copy, as in
 * {@code LockOptions.defaults().fair().note("nightly report")}. A back end refuses an option that
 * it cannot honour with {@code UNSUPPORTED}.
 */
public final class LockOptions {
    private static final LockOptions DEFAULTS =
            new LockOptions(Wire.Acquire.getDefaultInstance(), false, false);

    private final Wire.Acquire fields;
    private final boolean reentrant;
    private final boolean detached;

    private LockOptions(Wire.Acquire fields, boolean reentrant, boolean detached) {
        if (reentrant && detached) {
            throw Failure.invalid("a detached or asynchronous hold belongs to no thread, so it"
                    + " cannot be reentrant: pass the Hold on, or use a blocking call");
        }
        this.fields = fields;
        this.reentrant = reentrant;
        this.detached = detached;
    }

    /** Returns the options of an exclusive lock on the agent's first back end. */
    public static LockOptions defaults() {
        return DEFAULTS;
    }

    /** Uses the back end that the agent knows by this name. */
    public LockOptions backend(String name) {
        return with(fields.toBuilder().setBackend(name));
    }

    /** Takes a read lock, which other readers may hold too. Readers never starve a writer. */
    public LockOptions shared() {
        return with(fields.toBuilder().setShared(true));
    }

    /** Takes one permit of a semaphore that has this many. All its callers must agree on that. */
    public LockOptions permits(int count) {
        if (count < 1) {
            throw Failure.invalid("permits is " + count + ": a semaphore needs at least 1");
        }
        return with(fields.toBuilder().setPermits(count));
    }

    /** Is served in strict order of arrival across hosts, with no hand-off within this one. */
    public LockOptions fair() {
        return with(fields.toBuilder().setFair(true));
    }

    /**
     * Lets the thread take the lock again while it holds it, if both calls say so. The lock is
     * freed when the last of those holds is released.
     */
    public LockOptions reentrant() {
        return new LockOptions(fields, true, detached);
    }

    /**
     * Does not tie the hold to the calling thread, which may then wait for the same lock again. Use
     * it for a hold that is passed to another thread. Asynchronous holds are always detached.
     */
    public LockOptions detached() {
        return detached ? this : new LockOptions(fields, reentrant, true);
    }

    /** Keeps the name taken for this long after the grant, even if the holder releases or dies. */
    public LockOptions minHold(Duration duration) {
        return with(fields.toBuilder().setMinHoldMs(Fields.millis("minHold", duration)));
    }

    /** Makes the hold lost this long after its grant. Zero is no limit. */
    public LockOptions maxHold(Duration duration) {
        return with(fields.toBuilder().setMaxHoldMs(Fields.millis("maxHold", duration)));
    }

    /** Attaches text that anyone who inspects or watches the lock can read. */
    public LockOptions note(String text) {
        return with(fields.toBuilder().setNote(Fields.text("note", text)));
    }

    private LockOptions with(Wire.Acquire.Builder changed) {
        return new LockOptions(changed.build(), reentrant, detached);
    }

    Wire.Acquire fields() {
        return fields;
    }

    boolean isShared() {
        return fields.getShared() || fields.getPermits() > 0;
    }

    int permitCount() {
        return fields.getPermits();
    }

    boolean isReentrant() {
        return reentrant;
    }

    boolean isDetached() {
        return detached;
    }
}
