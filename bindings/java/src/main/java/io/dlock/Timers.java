package io.dlock;

import java.util.TreeSet;

/** Actions ordered by their time on the {@link Clock}. Guarded by the session's lock. */
final class Timers {
    /** One action that is due at {@code atUs}; {@code order} tells apart those of one instant. */
    record Timer(long atUs, long order, Runnable action) implements Comparable<Timer> {
        @Override
        public int compareTo(Timer other) {
            int byTime = Long.compare(atUs, other.atUs);
            return byTime != 0 ? byTime : Long.compare(order, other.order);
        }
    }

    private final TreeSet<Timer> pending = new TreeSet<>();
    private long started;

    Timer start(long atUs, Runnable action) {
        Timer timer = new Timer(atUs, ++started, action);
        pending.add(timer);
        return timer;
    }

    /** Accepts null, and a timer that has fired. */
    void stop(Timer timer) {
        if (timer != null) {
            pending.remove(timer);
        }
    }

    long nextUs() {
        return pending.isEmpty() ? Clock.NEVER : pending.first().atUs();
    }

    void fire(long nowUs) {
        while (nextUs() <= nowUs) {
            pending.pollFirst().action().run();
        }
    }
}
