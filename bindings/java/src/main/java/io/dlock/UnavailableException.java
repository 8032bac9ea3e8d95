package io.dlock;

import java.time.Duration;

/** The agent or the server cannot answer, or a grace period runs. The lock may well be free. */
public final class UnavailableException extends DlockException {
    private static final long serialVersionUID = 1L;

    private final Duration retryAfter;

    UnavailableException(String message, Duration retryAfter) {
        super(Code.UNAVAILABLE, message);
        this.retryAfter = retryAfter;
    }

    /** Returns how much longer a grace period runs, or zero if that is not the cause. */
    public Duration retryAfter() {
        return retryAfter;
    }
}
