package io.dlock;

import io.dlock.DlockException.Code;
import java.nio.channels.SelectionKey;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;

/**
 * Decides which thread waits on the socket, and which one writes.
 *
 * <p>A thread whose call is the only one leads: it waits on the socket itself, so its reply needs
 * no hand-off. Other callers park, and the I/O thread reads for them. That thread also runs the
 * timers, and takes the socket back when nobody has led for a moment.
 */
final class Poller {
    /** How long the socket is left unwatched for a lone caller's next call. */
    private static final long LINGER_US = 5_000;
    /**
     * A selector's time-out does not count suspend, so with grants the clock is read this often.
     */
    private static final long NAP_US = 250_000;
    /** While more callers than this are waking, one of them writes for those who were quicker. */
    private static final int CROWD = 2;
    private static final Failure CANCELLED = new Failure(Code.CANCELLED, "the call was cancelled");

    private final Session session;
    private final Lookout own;
    private final Lookout leaders;
    private final Thread thread = Callbacks.daemon("dlock-io", this::run);
    private final AtomicInteger waking = new AtomicInteger();

    // The rest is guarded by the session's lock.
    private Thread leader;
    private boolean ledLately;
    private boolean reading;
    private boolean lingering;
    private boolean roused;
    private boolean flushWanted;
    private long wakeAtUs;
    private long measuredUs;

    Poller(Session session) {
        this.session = session;
        own = new Lookout();
        try {
            leaders = new Lookout();
        } catch (DlockException failure) {
            own.close();
            throw failure;
        }
    }

    void start() {
        thread.start();
    }

    /** An interrupt cancels the call, unless its answer came first. */
    <T> T call(Call<T> call) throws InterruptedException {
        throwIfInterrupted();
        if (!await(call, true)) {
            throw new InterruptedException(CANCELLED.message());
        }
        return call.outcome();
    }

    static void throwIfInterrupted() throws InterruptedException {
        if (Thread.interrupted()) {
            throw new InterruptedException(CANCELLED.message());
        }
    }

    /** Keeps the call's place in the queue through interrupts, and leaves the flag set. */
    <T> T callUninterruptibly(Call<T> call) {
        await(call, false);
        return call.outcome();
    }

    /** Completing the future from outside, in any way, cancels the call. */
    <T> CompletableFuture<T> callAsync(Call<T> call) {
        call.future = new CompletableFuture<>();
        submit(call);
        if (call.isRepeatable()) {
            call.future.whenComplete((result, failure) -> cancel(call));
        }
        return call.future;
    }

    private boolean cancel(Call<?> call) {
        if (call.hasEnded()) {
            return false;
        }
        session.enter();
        try {
            return session.abandon(call, CANCELLED);
        } finally {
            session.leave();
        }
    }

    /** Returns the connection that the calling thread now leads on, or null. */
    private Connection submit(Call<?> call) {
        boolean flush = true;
        session.enter();
        try {
            session.start(call);
            Connection connection = session.connection();
            if (call.hasEnded() || connection == null) {
                return null;
            }
            boolean alone = session.callCount() == 1;
            // A virtual thread never leads, since waiting in a selector would hold its carrier.
            if (call.waiter == null || call.waiter.isVirtual()) {
                // Such calls come in bursts, which the I/O thread sends in one write. A release
                // goes at once, since somebody may be waiting for it.
                flush = alone || !call.isRepeatable();
                flushWanted |= !flush;
                return null;
            }
            flush = waking.get() <= CROWD;
            if (!alone || leader != null) {
                return null;
            }
            leaders.watch(connection, SelectionKey.OP_READ);
            leader = call.waiter;
            ledLately = true;
            return connection;
        } finally {
            session.leaveUnflushed();
            if (flush) {
                session.flush();
            }
        }
    }

    /** Returns false if an interrupt cancelled the call. */
    private boolean await(Call<?> call, boolean interruptible) {
        call.waiter = Thread.currentThread();
        Connection led = submit(call);
        boolean interrupted = false;
        boolean cancelled = false;
        while (led != null || !call.hasEnded()) {
            if (Thread.interrupted()) {
                interrupted = true;
                cancelled |= interruptible && cancel(call);
            } else if (led == null) {
                LockSupport.park(this);
            } else if (!lead(call, led)) {
                led = null;
            }
        }
        if (call.waking && waking.decrementAndGet() == CROWD) {
            session.flush();
        }
        if (interrupted && !cancelled) {
            call.waiter.interrupt();
        }
        return !cancelled;
    }

    /** Waits on the socket once, and returns whether this thread still leads. */
    private boolean lead(Call<?> call, Connection led) {
        boolean leading = false;
        try {
            if (!call.hasEnded()) {
                leaders.await(0);
            }
        } finally {
            session.enter();
            try {
                session.receive();
                leading = !call.hasEnded() && session.connection() == led;
            } finally {
                leader = leading ? leader : null;
                ledLately = true;
                session.leave();
            }
        }
        return leading;
    }

    /** Arranges for the caller to learn that its call is ending. */
    void announce(Call<?> call) {
        Thread waiter = call.waiter;
        if (waiter == null) {
            session.callBack(call::completeFuture);
        } else if (waiter == Thread.currentThread()) {
            return;
        } else if (waiter == leader) {
            session.afterUnlock(leaders::wake);
        } else {
            if (!waiter.isVirtual()) {
                call.waking = true;
                waking.incrementAndGet();
            }
            session.afterUnlock(() -> LockSupport.unpark(waiter));
        }
    }

    void disconnected() {
        if (leader != null) {
            session.afterUnlock(leaders::wake);
        }
    }

    /** Whether the I/O thread went to sleep on a plan that no longer fits. */
    boolean needsRousing() {
        boolean unwatched = leader == null && !reading && (!lingering || session.callCount() > 0);
        boolean stale = flushWanted || unwatched || leader != null && reading
                || session.timers.nextUs() < wakeAtUs || !own.isOn(session.connection())
                || !session.grants.isEmpty() && wakeAtUs > measuredUs + 2 * NAP_US;
        if (roused || !stale) {
            return false;
        }
        roused = true;
        return true;
    }

    void rouse() {
        own.wake();
    }

    /** Called once the session is closed. */
    void stop() {
        rouse();
        boolean interrupted = false;
        while (thread.isAlive()) {
            try {
                thread.join();
            } catch (InterruptedException later) {
                interrupted = true;
            }
        }
        if (interrupted) {
            Thread.currentThread().interrupt();
        }
    }

    private void run() {
        int ready = 0;
        while (true) {
            try {
                long sleepMs = step(ready);
                if (sleepMs < 0) {
                    break;
                }
                ready = own.await(sleepMs);
                // Frameworks interrupt threads that they do not own; it would end every wait.
                Thread.interrupted();
            } catch (RuntimeException | OutOfMemoryError failure) {
                // Loss notices depend on this thread, so it outlives whatever it can.
                Callbacks.report(failure);
                LockSupport.parkNanos(LINGER_US * 1000);
            }
        }
        own.close();
        leaders.close();
    }

    /** Returns how long to sleep: 0 for no limit, or -1 once the session is closed. */
    private long step(int ready) {
        session.enter();
        try {
            if (session.isClosed()) {
                return -1;
            }
            long nowUs = session.clock.now();
            if (nowUs >= measuredUs + NAP_US) {
                session.clock.measureSleep();
                measuredUs = nowUs;
            }
            if ((ready & SelectionKey.OP_WRITE) != 0 && session.connection() != null) {
                session.connection().resume();
            }
            // No timer may fire over an answer or an extension that has arrived.
            if ((ready & SelectionKey.OP_READ) != 0 && leader == null
                    || session.timers.nextUs() <= nowUs) {
                session.receive();
                session.timers.fire(nowUs);
            }
            return plan(session.clock.now());
        } finally {
            session.leave();
        }
    }

    private long plan(long nowUs) {
        reading = leader == null && (!ledLately || session.callCount() > 0);
        lingering = !reading && ledLately;
        ledLately = false;
        roused = false;
        flushWanted = false;
        wakeAtUs = session.timers.nextUs();
        if (lingering) {
            wakeAtUs = Math.min(wakeAtUs, nowUs + LINGER_US);
        } else if (!session.grants.isEmpty() || session.callCount() > 0 && leader == null) {
            wakeAtUs = Math.min(wakeAtUs, measuredUs + NAP_US);
        }
        Connection connection = session.connection();
        boolean stalled = connection != null && connection.isStalled();
        own.watch(connection,
                (reading ? SelectionKey.OP_READ : 0) | (stalled ? SelectionKey.OP_WRITE : 0));
        return wakeAtUs == Clock.NEVER ? 0 : Math.max(1, (wakeAtUs - nowUs + 999) / 1000);
    }
}
