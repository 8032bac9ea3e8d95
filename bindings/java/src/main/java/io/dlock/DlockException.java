package io.dlock;

/** A call that failed. The message names the cause and what to do about it. */
public class DlockException extends RuntimeException {
    private static final long serialVersionUID = 1L;

    /**
     * Why a call failed; the same in every language. A cancelled call ends in Java's own way, with
     * an {@link InterruptedException} or a cancelled future.
     */
    public enum Code {
        /** Someone else holds the lock: a {@link BusyException}. */
        BUSY,
        /** The agent or the server cannot answer: an {@link UnavailableException}. */
        UNAVAILABLE,
        /** The hold ended before its release: a {@link LockLostException}. */
        LOST,
        /** The agent reports that the call was cancelled. */
        CANCELLED,
        /** An argument is wrong, or the thread would wait for a lock that it holds. */
        INVALID,
        /** The back end or the agent cannot do what was asked. */
        UNSUPPORTED,
        /** The caller lacks a permission. */
        DENIED,
        /** A limit of size or count was reached. */
        LIMIT,
        /** The client was closed. */
        CLOSED
    }

    private final Code code;

    DlockException(Code code, String message) {
        super(message);
        this.code = code;
    }

    /** Returns why the call failed. */
    public Code code() {
        return code;
    }
}
