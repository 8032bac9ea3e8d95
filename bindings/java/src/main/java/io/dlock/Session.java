package io.dlock;

import io.dlock.DlockException.Code;
import io.dlock.internal.Wire;
import java.io.IOException;
import java.net.BindException;
import java.net.ProtocolException;
import java.net.UnixDomainSocketAddress;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.locks.ReentrantLock;

/**
 * A client's calls and its connection to the agent, across reconnects. One lock guards all state,
 * between {@link #enter} and {@link #leave}; nothing blocks or runs users' code under it.
 *
 * <p>The I/O thread keeps the session reachable, so only {@link #close} ends a working connection:
 * the garbage collector cannot free a lock.
 */
final class Session {
    /** The agent ends a wait itself, so its answer is given this long to arrive. */
    private static final long ANSWER_US = 250_000;
    private static final long FIRST_BACKOFF_US = 5_000;
    private static final long LAST_BACKOFF_US = 200_000;
    /** More than a socket holds, and few enough that a flood cannot keep the timers waiting. */
    private static final int READS_AT_ONCE = 64;
    private static final int MAX_QUEUED_BYTES = 64 << 20;

    final Clock clock = Clock.SYSTEM;
    final Timers timers = new Timers();
    final Grants grants = new Grants(this);
    final Owners owners = new Owners();
    final Poller poller = new Poller(this);
    /** Those that have had their first answer. */
    final Map<Long, Watch> watches = new HashMap<>();

    private final UnixDomainSocketAddress address;
    private final Wire.Hello hello = Fields.HELLO;
    private final ReentrantLock guard = new ReentrantLock();
    private final Map<Long, Call<?>> calls = new LinkedHashMap<>();
    /** Connections that made no sense, and stay open until their holders have had time to stop. */
    private final List<Connection> condemned = new ArrayList<>();
    private List<Runnable> afterUnlock;
    private volatile Connection connection;
    private long lastId;
    private long backoffUs;
    private boolean redialling;
    private boolean reachedAgent;
    private volatile boolean closed;
    private String trouble = "";

    Session(UnixDomainSocketAddress address) {
        this.address = address;
    }

    String url() {
        return "unix://" + address.getPath();
    }

    Connection connection() {
        return connection;
    }

    long nextId() {
        return ++lastId;
    }

    int callCount() {
        return calls.size();
    }

    boolean isCalling(long id) {
        return calls.containsKey(id);
    }

    boolean isClosed() {
        return closed;
    }

    void enter() {
        guard.lock();
    }

    void leave() {
        leaveUnflushed();
        flush();
    }

    /** For a caller who knows that another thread is about to flush. */
    void leaveUnflushed() {
        List<Runnable> due = afterUnlock;
        afterUnlock = null;
        boolean rouse = poller.needsRousing();
        guard.unlock();
        if (due != null) {
            due.forEach(Runnable::run);
        }
        if (rouse) {
            poller.rouse();
        }
    }

    void flush() {
        Connection current = connection;
        if (current != null && !current.flush()) {
            poller.rouse();
        }
    }

    void locked(Runnable action) {
        enter();
        try {
            action.run();
        } finally {
            leave();
        }
    }

    /** Threads are woken once the lock is free, so that they do not wake only to wait for it. */
    void afterUnlock(Runnable action) {
        if (afterUnlock == null) {
            afterUnlock = new ArrayList<>();
        }
        afterUnlock.add(action);
    }

    void callBack(Runnable usersCode) {
        afterUnlock(() -> Callbacks.execute(usersCode));
    }

    void start(Call<?> call) {
        if (!call.begin(this)) {
            return;
        }
        if (closed) {
            finish(call, null, Failure.CLOSED);
            return;
        }
        if (connection != null && connection.isStalled() && call.isRepeatable()
                && connection.queuedBytes() > MAX_QUEUED_BYTES) {
            finish(call, null, new Failure(Code.LIMIT, "the agent at " + url()
                    + " has left 64 MiB of requests unread: see whether it is frozen"));
            return;
        }
        call.startedUs = clock.now();
        calls.put(call.id, call);
        if (connection != null) {
            transmit(call);
        } else {
            limit(call, call.giveUpUs());
            if (!redialling) {
                dial();
            }
        }
    }

    private void transmit(Call<?> call) {
        send(call.id, call.request(call.waitLeftMs(clock.now())));
        // Only the first sending earns time, or an agent that keeps hanging up would earn it all.
        if (!call.sent) {
            call.sent = true;
            limit(call, Math.max(call.giveUpUs(), clock.now()) + ANSWER_US);
        }
    }

    private void limit(Call<?> call, long atUs) {
        timers.stop(call.timer);
        if (call.waitMs != Fields.NO_LIMIT || !reachedAgent) {
            call.timer = timers.start(atUs, () -> {
                if (call.waitMs != Fields.NO_LIMIT || !reachedAgent) {
                    giveUp(call.id);
                }
            });
        }
    }

    void giveUp(long id) {
        Call<?> call = calls.get(id);
        if (call != null) {
            String cause = connection == null ? trouble : "it or its server is frozen or slow";
            abandon(call, new Failure(Code.UNAVAILABLE,
                    "no answer from the agent at " + url() + " (" + cause + "): " + call.advice()));
        }
    }

    /** Ends a call before its answer. Returns false if it had ended already. */
    boolean abandon(Call<?> call, Failure failure) {
        if (call.hasEnded()) {
            return false;
        }
        if (call.isRepeatable()) {
            sendCancel(call.id);
        }
        finish(call, null, failure);
        return true;
    }

    <T> void finish(Call<T> call, T result, Failure failure) {
        calls.remove(call.id);
        timers.stop(call.timer);
        poller.announce(call);
        call.end(result, failure);
    }

    void send(long id, Wire.Request.Builder request) {
        if (connection != null) {
            connection.queue(request.setId(id).setClockUs(clock.now()).build());
        }
    }

    void sendCancel(long id) {
        send(id, Wire.Request.newBuilder().setCancel(Wire.Cancel.getDefaultInstance()));
    }

    /** Handles whatever has arrived. */
    void receive() {
        Connection source = connection;
        try {
            boolean more = source != null;
            for (int reads = 0; more && reads < READS_AT_ONCE; reads++) {
                more = source.read();
                for (Wire.Reply reply; (reply = source.nextReply()) != null;) {
                    dispatch(reply);
                    if (source != connection) {
                        return;
                    }
                }
            }
        } catch (ProtocolException nonsense) {
            condemn(nonsense.getMessage());
        } catch (IOException ended) {
            hangUp(ended.getMessage());
        }
    }

    private void dispatch(Wire.Reply reply) throws ProtocolException {
        if (reply.getId() == 0) {
            dispatchToConnection(reply);
            return;
        }
        Long id = reply.getId();
        Call<?> call = calls.get(id);
        if (call != null && reply.hasFailed()) {
            finish(call, null, Failure.of(reply.getFailed()));
        } else if (call != null) {
            call.receive(this, reply);
        } else if (watches.containsKey(id)) {
            watches.get(id).receive(reply);
        } else {
            grants.receive(reply);
        }
    }

    private void dispatchToConnection(Wire.Reply reply) {
        if (reply.hasWelcome()) {
            reachedAgent = true;
            backoffUs = 0;
        } else if (reply.hasDeadline()) {
            grants.extend(reply.getDeadline());
            send(0, Wire.Request.newBuilder().setPing(Wire.Ping.getDefaultInstance()));
        } else if (reply.hasFailed()) {
            failAll(Failure.of(reply.getFailed()));
            hangUp(reply.getFailed().getMessage());
        }
    }

    private void failAll(Failure failure) {
        List.copyOf(calls.values()).forEach(call -> abandon(call, failure));
        List.copyOf(watches.values()).forEach(watch -> watch.end(failure));
    }

    private void hangUp(String cause) {
        connection.close();
        disconnect(cause);
    }

    /** Closing frees the locks at once, so the holders are told first and given their margin. */
    private void condemn(String cause) {
        Connection senseless = connection;
        connection = null;
        grants.loseAll("the agent at " + url() + " makes no sense (" + cause + "): restart it");
        condemned.add(senseless);
        timers.start(clock.now() + grants.marginUs(), () -> {
            condemned.remove(senseless);
            senseless.close();
        });
        disconnect(cause);
    }

    private void disconnect(String cause) {
        connection = null;
        trouble = cause;
        grants.disconnected();
        poller.disconnected();
        for (Call<?> call : List.copyOf(calls.values())) {
            if (!call.isRepeatable()) {
                giveUp(call.id);
            }
        }
        redial();
    }

    private void redial() {
        redialling = true;
        long jitterUs = ThreadLocalRandom.current().nextLong(backoffUs / 2 + 1);
        timers.start(clock.now() + backoffUs - jitterUs, this::dial);
        backoffUs = Math.min(Math.max(2 * backoffUs, FIRST_BACKOFF_US), LAST_BACKOFF_US);
    }

    private void dial() {
        redialling = false;
        if (calls.isEmpty() && grants.isEmpty() && watches.isEmpty()) {
            backoffUs = 0;
            return;
        }
        try {
            connection = Connection.open(address);
        } catch (IOException failure) {
            trouble = failure.getMessage();
            // This is how the JDK reports EACCES.
            if (failure instanceof BindException) {
                failAll(new Failure(Code.DENIED, "no permission to open " + url() + ": add this"
                        + " user to the socket's group, or see the agent's --socket-group"));
            }
            redial();
            return;
        }
        send(0, Wire.Request.newBuilder().setHello(hello));
        grants.claimAll();
        calls.values().forEach(this::transmit);
        watches.forEach((id, watch) -> send(id, watch.request()));
    }

    /** When this returns, the socket is closed and the I/O thread has ended. */
    void close() {
        locked(() -> {
            closed = true;
            grants.close();
            failAll(Failure.CLOSED);
        });
        poller.stop();
        locked(() -> {
            condemned.forEach(Connection::close);
            if (connection != null) {
                connection.close();
                connection = null;
            }
        });
    }
}
