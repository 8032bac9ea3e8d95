package io.dlock;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.Random;
import org.junit.jupiter.api.Test;

/** The clock, on a simulated machine that sleeps and has its time set. */
class ClockTest {
    private static final long HOUR_US = 3_600_000_000L;

    private long awake = 123_456;
    private long slept = 7_777;
    private long stepped;
    private int uptimeReads;
    private final Clock clock = new Clock(() -> awake, () -> awake + slept + stepped, () -> {
        uptimeReads++;
        return (awake + slept) / 10_000 * 10_000;
    });

    private void assertSleptAnHourSince(long start) {
        long elapsed = clock.now() - start;
        assertTrue(HOUR_US - 20_000 <= elapsed && elapsed <= HOUR_US, "elapsed: " + elapsed);
    }

    @Test
    void countsSuspendAtTheFirstReadingAfterIt() {
        long start = clock.now();
        slept += HOUR_US;
        assertSleptAnHourSince(start);
    }

    @Test
    void findsASuspendThatAStepOfTheWallClockHides() {
        long start = clock.now();
        slept += HOUR_US;
        stepped -= HOUR_US;
        clock.measureSleep();
        assertSleptAnHourSince(start);
    }

    @Test
    void ignoresStepsOfTheWallClock() {
        Random random = new Random(1);
        long lead = clock.now() - awake;
        for (int i = 0; i < 1000; i++) {
            awake += random.nextInt(50_000);
            stepped += random.nextLong(-HOUR_US, HOUR_US);
            assertEquals(awake + lead, clock.now());
        }
    }

    @Test
    void readsNoFileWhileTheClocksAgree() {
        uptimeReads = 0;
        for (int i = 0; i < 1000; i++) {
            awake += 1_000_000;
            clock.now();
        }
        assertEquals(0, uptimeReads);
    }

    @Test
    void theRealClockFindsNoSleepOnAMachineThatIsAwake() {
        long before = System.nanoTime();
        long start = Clock.SYSTEM.now();
        for (int i = 0; i < 1000; i++) {
            Clock.SYSTEM.measureSleep();
        }
        long elapsed = Clock.SYSTEM.now() - start;
        assertTrue(start > 0 && elapsed <= (System.nanoTime() - before) / 1000 + 1000);
    }
}
