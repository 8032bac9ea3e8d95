package io.dlock;

import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicBoolean;

/**
 * Runs users' code so that no task waits for another to end. While tasks are queued, exactly one
 * more worker is on its way; so blocked tasks get a thread each, and a burst of quick ones does
 * not.
 */
final class Callbacks {
    private static final Queue<Runnable> TASKS = new ConcurrentLinkedQueue<>();
    private static final AtomicBoolean SUMMONED = new AtomicBoolean();
    private static final Executor WORKERS =
            Executors.newCachedThreadPool(work -> daemon("dlock-callback", work));

    private Callbacks() {
    }

    static Thread daemon(String name, Runnable work) {
        Thread thread = new Thread(null, work, name, 0, false);
        thread.setDaemon(true);
        return thread;
    }

    static void execute(Runnable task) {
        TASKS.add(task);
        summon();
    }

    /** Shows a failure that has no caller to go to. */
    static void report(Throwable failure) {
        Thread thread = Thread.currentThread();
        thread.getUncaughtExceptionHandler().uncaughtException(thread, failure);
    }

    private static void summon() {
        if (!TASKS.isEmpty() && SUMMONED.compareAndSet(false, true)) {
            try {
                WORKERS.execute(Callbacks::work);
            } catch (OutOfMemoryError noThread) {
                // The tasks stay queued for a worker that is running, or for the next summons.
                SUMMONED.set(false);
                report(noThread);
            }
        }
    }

    private static void work() {
        SUMMONED.set(false);
        for (Runnable task = TASKS.poll(); task != null; task = TASKS.poll()) {
            summon();
            task.run();
            // An interrupt that one task leaves behind is not meant for the next.
            Thread.interrupted();
        }
    }
}
