package io.dlock;

/** Someone else held the lock for the whole wait. */
public final class BusyException extends DlockException {
    private static final long serialVersionUID = 1L;

    BusyException(String message) {
        super(Code.BUSY, message);
    }
}
