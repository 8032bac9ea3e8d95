package io.dlock;

import java.util.concurrent.locks.ReadWriteLock;

/**
 * A re-entrant {@link ReadWriteLock} across processes, in which writers never starve.
 *
 * <p>A writer may take the read lock too; others then stay out until it has unlocked both. A reader
 * that would wait for the write lock gets {@code INVALID} instead of a deadlock.
 */
public final class DistributedReadWriteLock implements ReadWriteLock {
    private final DistributedLock read;
    private final DistributedLock write;

    DistributedReadWriteLock(DistributedLock read, DistributedLock write) {
        this.read = read;
        this.write = write;
    }

    @Override
    public DistributedLock readLock() {
        return read;
    }

    @Override
    public DistributedLock writeLock() {
        return write;
    }
}
