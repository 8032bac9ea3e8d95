package io.dlock;

import io.dlock.internal.Wire;
import java.time.Duration;
import java.util.Collection;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;
import java.util.function.Supplier;

/**
 * A client of the dlock agent on this host. It connects at first use, and one is enough for any
 * number of threads, virtual ones included.
 *
 * <pre>{@code
 * try (DlockClient client = DlockClient.create();
 *      Hold hold = client.acquire("orders/42", Duration.ofSeconds(5))) {
 *     ship(hold.token());
 * }
 * }</pre>
 *
 * <p>A {@code wait} bounds the whole call. Without one, an acquire waits for as long as it takes,
 * and a try waits for no holder. Failures are {@link DlockException}s. An interrupt cancels that
 * one call, and leaves no lock behind.
 *
 * <p>Futures complete on threads that are there for users' code, where blocking is harmless.
 * Cancelling one that a method here returned, or timing it out, cancels its call and leaves no lock
 * behind. Cancelling a stage derived from it does not reach the call.
 */
public final class DlockClient implements AutoCloseable {
    private static final LockOptions DEFAULTS = LockOptions.defaults();

    private final Session session;
    private final Map<Owners.Key, Deque<Hold>> exclusiveNests = new ConcurrentHashMap<>();
    private final Map<Owners.Key, Deque<Hold>> sharedNests = new ConcurrentHashMap<>();

    private DlockClient(Session session) {
        this.session = session;
    }

    /** Creates a client of the agent at {@code DLOCK_URL}, or unix:///run/dlock/agent.sock. */
    public static DlockClient create() {
        return create("");
    }

    /** Creates a client of the agent at {@code unix:///path}. A blank URL means the default. */
    public static DlockClient create(String url) {
        Session session = new Session(AgentAddress.parse(url));
        session.poller.start();
        return new DlockClient(session);
    }

    /** Takes an exclusive lock, however long that takes. */
    public Hold acquire(String name) throws InterruptedException {
        return acquire(name, DEFAULTS);
    }

    /** Takes a lock, however long that takes. */
    public Hold acquire(String name, LockOptions options) throws InterruptedException {
        return acquireAll(List.of(name), options);
    }

    /** Takes an exclusive lock, or throws {@link BusyException} after {@code wait}. */
    public Hold acquire(String name, Duration wait) throws InterruptedException {
        return acquire(name, wait, DEFAULTS);
    }

    /**
     * Takes a lock. The hold is tied to the calling thread unless it is
     * {@linkplain LockOptions#detached detached}: if the thread would wait for that name again,
     * without {@linkplain LockOptions#reentrant re-entry}, it gets {@code INVALID}.
     *
     * @throws BusyException if someone else held it for all of {@code wait}
     * @throws UnavailableException if the agent or the server could not answer in that time
     */
    public Hold acquire(String name, Duration wait, LockOptions options)
            throws InterruptedException {
        return acquireAll(List.of(name), wait, options);
    }

    /** Takes an exclusive lock unless someone holds it. */
    public Optional<Hold> tryAcquire(String name) throws InterruptedException {
        return tryAcquire(name, DEFAULTS);
    }

    /** Takes a lock unless it is busy. */
    public Optional<Hold> tryAcquire(String name, LockOptions options) throws InterruptedException {
        return tryAcquire(name, Duration.ZERO, options);
    }

    /** Takes an exclusive lock unless it stays busy for all of {@code wait}. */
    public Optional<Hold> tryAcquire(String name, Duration wait) throws InterruptedException {
        return tryAcquire(name, wait, DEFAULTS);
    }

    /** Takes a lock unless it stays busy for all of {@code wait}. Other failures are thrown. */
    public Optional<Hold> tryAcquire(String name, Duration wait, LockOptions options)
            throws InterruptedException {
        return tryAcquireAll(List.of(name), wait, options);
    }

    /** Takes several exclusive locks as one hold, however long that takes. */
    public Hold acquireAll(Collection<String> names) throws InterruptedException {
        return acquireAll(names, DEFAULTS);
    }

    /** Takes several locks as one hold, however long that takes. */
    public Hold acquireAll(Collection<String> names, LockOptions options)
            throws InterruptedException {
        return take(new AcquireCall(List.copyOf(names), Fields.NO_LIMIT, options, false));
    }

    /** Takes several exclusive locks as one hold, or throws {@link BusyException}. */
    public Hold acquireAll(Collection<String> names, Duration wait) throws InterruptedException {
        return acquireAll(names, wait, DEFAULTS);
    }

    /** Takes all the locks or none, in an order that cannot deadlock, with a token for each. */
    public Hold acquireAll(Collection<String> names, Duration wait, LockOptions options)
            throws InterruptedException {
        return take(timed(names, wait, options, false));
    }

    /** Takes all the locks, or none if one stays busy for all of {@code wait}. */
    public Optional<Hold> tryAcquireAll(Collection<String> names, Duration wait,
            LockOptions options) throws InterruptedException {
        return Optional.ofNullable(take(timed(names, wait, options, true)));
    }

    /** Like {@link #acquire(String)}, without blocking. */
    public CompletableFuture<Hold> acquireAsync(String name) {
        return acquireAsync(name, DEFAULTS);
    }

    /** Like {@link #acquire(String, LockOptions)}, without blocking. */
    public CompletableFuture<Hold> acquireAsync(String name, LockOptions options) {
        return acquireAllAsync(List.of(name), options);
    }

    /** Like {@link #acquire(String, Duration)}, without blocking. */
    public CompletableFuture<Hold> acquireAsync(String name, Duration wait) {
        return acquireAsync(name, wait, DEFAULTS);
    }

    /** Like {@link #acquire(String, Duration, LockOptions)}, without blocking. */
    public CompletableFuture<Hold> acquireAsync(String name, Duration wait, LockOptions options) {
        return acquireAllAsync(List.of(name), wait, options);
    }

    /** Like {@link #acquireAll(Collection, LockOptions)}, without blocking. */
    public CompletableFuture<Hold> acquireAllAsync(Collection<String> names, LockOptions options) {
        return async(() ->
                new AcquireCall(List.copyOf(names), Fields.NO_LIMIT, options.detached(), false));
    }

    /** Like {@link #acquireAll(Collection, Duration, LockOptions)}, without blocking. */
    public CompletableFuture<Hold> acquireAllAsync(
            Collection<String> names, Duration wait, LockOptions options) {
        return async(() -> timed(names, wait, options.detached(), false));
    }

    /** Like {@link #tryAcquire(String)}, without blocking. */
    public CompletableFuture<Optional<Hold>> tryAcquireAsync(String name) {
        return tryAcquireAsync(name, Duration.ZERO, DEFAULTS);
    }

    /** Like {@link #tryAcquire(String, Duration, LockOptions)}, without blocking. */
    public CompletableFuture<Optional<Hold>> tryAcquireAsync(
            String name, Duration wait, LockOptions options) {
        CompletableFuture<Hold> call =
                async(() -> timed(List.of(name), wait, options.detached(), true));
        CompletableFuture<Optional<Hold>> outcome = new CompletableFuture<>();
        call.whenComplete((hold, failure) -> {
            if (failure != null) {
                outcome.completeExceptionally(failure);
            } else if (!outcome.complete(Optional.ofNullable(hold)) && hold != null) {
                hold.discard();
            }
        });
        outcome.whenComplete((hold, failure) -> call.cancel(false));
        return outcome;
    }

    /** Returns the exclusive lock as a {@link java.util.concurrent.locks.Lock}. */
    public DistributedLock asLock(String name) {
        return asLock(name, DEFAULTS);
    }

    /** Like {@link #asLock(String)}, with options. It is always re-entrant. */
    public DistributedLock asLock(String name, LockOptions options) {
        return new DistributedLock(
                this, name, options, options.isShared() ? sharedNests : exclusiveNests);
    }

    /** Returns the lock of this name as a {@link java.util.concurrent.locks.ReadWriteLock}. */
    public DistributedReadWriteLock asReadWriteLock(String name) {
        return asReadWriteLock(name, DEFAULTS);
    }

    /** Like {@link #asReadWriteLock(String)}, with options for both halves. */
    public DistributedReadWriteLock asReadWriteLock(String name, LockOptions options) {
        if (options.isShared()) {
            throw Failure.invalid("a write lock is exclusive: leave out shared() and permits()");
        }
        return new DistributedReadWriteLock(asLock(name, options.shared()), asLock(name, options));
    }

    /** Returns who holds the lock and who waits for it. */
    public LockInfo inspect(String name) throws InterruptedException {
        return inspect("", name);
    }

    /** Like {@link #inspect(String)}, on a named back end. */
    public LockInfo inspect(String backend, String name) throws InterruptedException {
        return session.poller.call(QueryCall.inspect(backend, name));
    }

    /** Like {@link #inspect(String)}, without blocking. */
    public CompletableFuture<LockInfo> inspectAsync(String name) {
        return inspectAsync("", name);
    }

    /** Like {@link #inspect(String, String)}, without blocking. */
    public CompletableFuture<LockInfo> inspectAsync(String backend, String name) {
        return async(() -> QueryCall.inspect(backend, name));
    }

    /**
     * Tells the listener who holds the lock, now and at each change. Waits for the first answer.
     */
    public Watch watch(String name, Consumer<? super LockInfo> listener)
            throws InterruptedException {
        return watch("", name, listener);
    }

    /** Like {@link #watch(String, Consumer)}, on a named back end. */
    public Watch watch(String backend, String name, Consumer<? super LockInfo> listener)
            throws InterruptedException {
        return session.poller.call(new Watch(session, backend, name, listener).opening());
    }

    /** Returns the locks in use whose names start with {@code prefix}, sorted by name. */
    public List<LockInfo> list(String prefix) throws InterruptedException {
        return list("", prefix);
    }

    /** Like {@link #list(String)}, on a named back end. */
    public List<LockInfo> list(String backend, String prefix) throws InterruptedException {
        Map<String, LockInfo> locks = new TreeMap<>();
        String cursor = "";
        do {
            Wire.Listing page = session.poller.call(QueryCall.page(backend, prefix, cursor));
            for (Wire.Lock lock : page.getLocksList()) {
                locks.put(lock.getName(), Listings.lock(lock, page));
            }
            cursor = page.getCursor();
        } while (!cursor.isEmpty());
        return List.copyOf(locks.values());
    }

    /**
     * Makes every hold of the lock lost, as {@code dlock break} does, and returns how many there
     * were. The holders are told before the lock passes on. Only root and the agent's user may.
     */
    public int breakLock(String name, String reason) throws InterruptedException {
        return breakLock("", name, 0, reason);
    }

    /**
     * Like {@link #breakLock(String, String)}, on a named back end ("" for the first), and only for
     * the hold with this token (0 for all).
     */
    public int breakLock(String backend, String name, long token, String reason)
            throws InterruptedException {
        return session.poller.call(QueryCall.revoke(backend, name, token, reason));
    }

    /** Returns once every back end can grant locks, or throws {@link UnavailableException}. */
    public void awaitReady(Duration wait) throws InterruptedException {
        session.poller.call(QueryCall.ready(Fields.millis("wait", wait)));
    }

    /** Returns if the agent answers at all, or throws {@link UnavailableException}. */
    public void ping() throws InterruptedException {
        session.poller.call(QueryCall.ping());
    }

    /** Returns what {@code dlock doctor} finds, for every back end. */
    public List<Finding> diagnose() throws InterruptedException {
        return diagnose("");
    }

    /** Like {@link #diagnose()}, for a named back end. */
    public List<Finding> diagnose(String backend) throws InterruptedException {
        return session.poller.call(QueryCall.diagnose(backend));
    }

    /**
     * Frees all the client's locks, with no loss notice, and ends its calls and watches with
     * {@code CLOSED}. Stop the work that the locks guard first.
     */
    @Override
    public void close() {
        session.close();
    }

    private static AcquireCall timed(
            Collection<String> names, Duration wait, LockOptions options, boolean busyIsNull) {
        long waitMs = Fields.millis("wait", wait);
        return new AcquireCall(List.copyOf(names), waitMs, options, busyIsNull);
    }

    private <T> CompletableFuture<T> async(Supplier<Call<T>> call) {
        try {
            return session.poller.callAsync(call.get());
        } catch (DlockException refused) {
            return CompletableFuture.failedFuture(refused);
        }
    }

    Hold take(AcquireCall call) throws InterruptedException {
        Poller.throwIfInterrupted();
        Hold again = reenter(call);
        return again != null ? again : tie(session.poller.call(call), call.options);
    }

    Hold takeUninterruptibly(AcquireCall call) {
        Hold again = reenter(call);
        return again != null ? again : tie(session.poller.callUninterruptibly(call), call.options);
    }

    private Hold reenter(AcquireCall call) {
        if (call.options.isDetached() || session.isClosed()) {
            return null;
        }
        Owners.Tenure tenure = session.owners.reenter(call.names, call.waitMs, call.options);
        return tenure == null ? null : Hold.reenter(session, tenure, call.names);
    }

    private static Hold tie(Hold hold, LockOptions options) {
        if (hold != null && !options.isDetached()) {
            hold.tieToThread(options);
        }
        return hold;
    }
}
