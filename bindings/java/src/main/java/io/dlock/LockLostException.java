package io.dlock;

/** A hold ended before its release, so the work under it may have overlapped another holder's. */
public final class LockLostException extends DlockException {
    private static final long serialVersionUID = 1L;

    LockLostException(String message) {
        super(Code.LOST, message);
    }
}
