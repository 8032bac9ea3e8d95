package io.dlock;

import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.locks.ReentrantLock;

/** Which thread has which hold: what re-entry and the self-deadlock error need. Thread-safe. */
final class Owners {
    /** One thread's tie to one lock. */
    record Key(Thread thread, String backend, String name) {
        Key(LockOptions options, String name) {
            this(Thread.currentThread(), options.fields().getBackend(), name);
        }

        // A record's own methods take tens of milliseconds to link, which the first call would pay.
        @Override
        public boolean equals(Object other) {
            return other instanceof Key key
                    && thread == key.thread && name.equals(key.name) && backend.equals(key.backend);
        }

        @Override
        public int hashCode() {
            return System.identityHashCode(thread) * 31 + name.hashCode();
        }
    }

    /** A grant that a thread took, and the number of open handles on it. */
    static final class Tenure {
        final Grant grant;
        private final LockOptions options;
        private final Key[] keys;
        private int handles = 1;

        private Tenure(Grant grant, LockOptions options) {
            this.grant = grant;
            this.options = options;
            keys = new Key[grant.names.size()];
            for (int i = 0; i < keys.length; i++) {
                keys[i] = new Key(options, grant.names.get(i));
            }
        }

        private boolean admits(List<String> names, LockOptions asked) {
            boolean fits = !options.isShared()
                    || asked.isShared() && asked.permitCount() == options.permitCount();
            return options.isReentrant() && fits && grant.names.containsAll(names);
        }
    }

    private final ReentrantLock guard = new ReentrantLock();
    private final Map<Key, Set<Tenure>> tenures = new HashMap<>();

    /**
     * Returns the calling thread's tenure with one more handle counted, or null if the request is
     * for the agent. Throws if the thread would wait for itself.
     */
    Tenure reenter(List<String> names, long waitMs, LockOptions options) {
        guard.lock();
        try {
            for (String name : names) {
                Set<Tenure> own = tenures.get(new Key(options, name));
                if (own == null) {
                    continue;
                }
                if (options.isReentrant()) {
                    for (Tenure tenure : own) {
                        if (tenure.admits(names, options)) {
                            tenure.handles++;
                            return tenure;
                        }
                    }
                } else if (options.permitCount() > 0
                        && own.iterator().next().options.permitCount() > 0) {
                    continue;
                }
                if (waitMs != 0) {
                    throw selfDeadlock(name);
                }
            }
            return null;
        } finally {
            guard.unlock();
        }
    }

    private static DlockException selfDeadlock(String name) {
        return Failure.invalid("this thread already holds " + Fields.quote(name) + " and would wait"
                + " for itself: release that hold first, or make both calls reentrant() with the"
                + " same mode and names; take a hold that another thread will release detached()");
    }

    Tenure add(Grant grant, LockOptions options) {
        Tenure tenure = new Tenure(grant, options);
        guard.lock();
        try {
            for (Key key : tenure.keys) {
                tenures.computeIfAbsent(key, absent -> new LinkedHashSet<>(2)).add(tenure);
            }
            return tenure;
        } finally {
            guard.unlock();
        }
    }

    /** Counts one handle less, and returns whether it was the last. */
    boolean leave(Tenure tenure) {
        guard.lock();
        try {
            if (--tenure.handles > 0) {
                return false;
            }
            for (Key key : tenure.keys) {
                tenures.computeIfPresent(
                        key, (same, own) -> own.remove(tenure) && own.isEmpty() ? null : own);
            }
            return true;
        } finally {
            guard.unlock();
        }
    }
}
