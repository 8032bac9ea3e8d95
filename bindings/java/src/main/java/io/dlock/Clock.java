package io.dlock;

import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.LongSupplier;

/**
 * A monotonic clock in microseconds that counts suspend, which System.nanoTime does not on Linux.
 *
 * <p>The wall clock is only a tripwire. When it slips against nanoTime, the machine has slept or
 * someone has set it, and /proc/uptime, which counts suspend and cannot be set, tells which. Sleep
 * is never overstated, and is understated by about two of that file's ticks.
 */
final class Clock {
    static final long NEVER = Long.MAX_VALUE;
    static final Clock SYSTEM = new Clock(
            () -> System.nanoTime() / 1000, () -> System.currentTimeMillis() * 1000, openUptime());

    private static final long UPTIME_TICK_US = 10_000;
    private static final long UNKNOWN = -1;

    private final LongSupplier awakeUs;
    private final LongSupplier wallUs;
    private final LongSupplier uptimeUs;
    private final long originUs;
    private final ReentrantLock measuring = new ReentrantLock();
    /** An upper bound on how far uptime was ahead of awakeUs at the start. */
    private long firstLeadUs = Long.MAX_VALUE;
    private volatile long wallLeadUs;
    private volatile long sleptUs;

    Clock(LongSupplier awakeUs, LongSupplier wallUs, LongSupplier uptimeUs) {
        this.awakeUs = awakeUs;
        this.wallUs = wallUs;
        this.uptimeUs = uptimeUs;
        originUs = awakeUs.getAsLong() - 1;
        measureSleep();
    }

    long now() {
        long awake = awakeUs.getAsLong();
        if (Math.abs(wallUs.getAsLong() - awake - wallLeadUs) > UPTIME_TICK_US) {
            measureSleep();
            awake = awakeUs.getAsLong();
        }
        return awake - originUs + sleptUs;
    }

    /** Also called now and then, for a sleep that a step of the wall clock has hidden. */
    void measureSleep() {
        measuring.lock();
        try {
            long before = awakeUs.getAsLong();
            long wall = wallUs.getAsLong();
            long uptime = uptimeUs.getAsLong();
            long after = awakeUs.getAsLong();
            if (uptime != UNKNOWN) {
                firstLeadUs = Math.min(firstLeadUs, uptime + UPTIME_TICK_US - before);
                sleptUs = Math.max(sleptUs, uptime - after - firstLeadUs);
            }
            // Last, so that a reader who passes the tripwire sees the sleep.
            wallLeadUs = wall - before;
        } finally {
            measuring.unlock();
        }
    }

    /** The file stays open, so that the clock works in a process that is out of descriptors. */
    private static LongSupplier openUptime() {
        try {
            RandomAccessFile file = new RandomAccessFile("/proc/uptime", "r");
            return () -> readUptime(file);
        } catch (IOException notLinux) {
            return () -> UNKNOWN;
        }
    }

    private static long readUptime(RandomAccessFile file) {
        byte[] text = new byte[64];
        try {
            file.seek(0);
            file.read(text);
            String seconds = new String(text, StandardCharsets.US_ASCII);
            return Math.round(Double.parseDouble(seconds.split(" ")[0]) * 1e6);
        } catch (IOException | NumberFormatException unreadable) {
            return UNKNOWN;
        }
    }
}
