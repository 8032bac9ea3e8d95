package io.dlock;

import java.time.Duration;

/**
 * A holder of a lock, or a waiter.
 *
 * @param host its host's name
 * @param pid its process
 * @param command its program
 * @param note the text that it gave for others to read
 * @param token its fencing token; 0 for a waiter, and for a holder that is not dlock
 * @param age the time since its grant, or since it joined the queue
 * @param shared whether it asked for a read lock or a permit
 * @param permits the size of the semaphore, or 0
 * @param queued how many more callers wait behind it on its host
 * @param broken whether someone has broken its hold
 * @param released whether it is gone, and only its minimum hold keeps the name taken
 * @param minHoldLeft what is left of its minimum hold
 */
public record Party(String host, long pid, String command, String note, long token, Duration age,
        boolean shared, int permits, int queued, boolean broken, boolean released,
        Duration minHoldLeft) {
}
