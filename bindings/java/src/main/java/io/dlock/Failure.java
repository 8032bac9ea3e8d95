package io.dlock;

import io.dlock.DlockException.Code;
import io.dlock.internal.Wire;
import java.time.Duration;

/** A failure as data, so that each exception is made on its caller's stack, and only if needed. */
record Failure(Code code, String message, long retryAfterMs) {
    static final Failure CLOSED = new Failure(Code.CLOSED,
            "the client is closed, and its holds have ended: create a new one");

    Failure(Code code, String message) {
        this(code, message, 0);
    }

    static Failure of(Wire.Failed failed) {
        Code code = switch (failed.getCode()) {
            case CODE_BUSY -> Code.BUSY;
            case CODE_LOST -> Code.LOST;
            case CODE_CANCELLED -> Code.CANCELLED;
            case CODE_INVALID -> Code.INVALID;
            case CODE_UNSUPPORTED -> Code.UNSUPPORTED;
            case CODE_DENIED -> Code.DENIED;
            case CODE_LIMIT -> Code.LIMIT;
            case CODE_CLOSED -> Code.CLOSED;
            default -> Code.UNAVAILABLE;
        };
        return new Failure(
                code, failed.getMessage(), Integer.toUnsignedLong(failed.getRetryAfterMs()));
    }

    static DlockException invalid(String message) {
        return new DlockException(Code.INVALID, message);
    }

    DlockException toException() {
        return switch (code) {
            case BUSY -> new BusyException(message);
            case LOST -> new LockLostException(message);
            case UNAVAILABLE -> new UnavailableException(message, Duration.ofMillis(retryAfterMs));
            default -> new DlockException(code, message);
        };
    }
}
