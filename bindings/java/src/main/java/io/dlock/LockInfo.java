package io.dlock;

import java.time.Duration;
import java.util.List;

/**
 * Who held and who waited for a lock at one moment, on all hosts.
 *
 * @param name the lock's name
 * @param holders the first 1,000 holders, in order of arrival
 * @param waiters the first 100 waiters, in order of arrival
 * @param holderCount how many hold it in all
 * @param waiterCount how many wait in all
 * @param grace how much longer a grace period keeps the back end from granting; usually zero
 */
public record LockInfo(String name, List<Party> holders, List<Party> waiters, long holderCount,
        long waiterCount, Duration grace) {
}
