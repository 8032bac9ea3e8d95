package io.dlock;

import io.dlock.internal.Wire;
import java.net.ProtocolException;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.function.Consumer;

/**
 * Tells a listener who holds a lock, at once and at each change, until it is closed. It carries on
 * across a restart of the agent. The listener is called for one change at a time, in order, and may
 * block; if it falls 1,024 changes behind, it misses the oldest.
 */
public final class Watch implements AutoCloseable {
    private static final int MAX_BEHIND = 1024;

    private final Session session;
    private final Wire.Watch fields;
    private final Consumer<? super LockInfo> listener;
    private final CompletableFuture<Void> ended = new CompletableFuture<>();

    // The rest is guarded by the session's lock.
    private final Deque<LockInfo> changes = new ArrayDeque<>();
    private long id;
    private List<Long> lastHolders;
    private boolean delivering;

    Watch(Session session, String backend, String name, Consumer<? super LockInfo> listener) {
        this.session = session;
        this.listener = Objects.requireNonNull(listener, "listener");
        fields = Fields.sized(Wire.Watch.newBuilder()
                .setBackend(backend).setName(Fields.text("lock name", name)).build());
    }

    /**
     * Returns a stage that completes when the watch ends: normally after {@link #close}, and
     * otherwise with the {@link DlockException} that ended it.
     */
    public CompletionStage<Void> ended() {
        return ended.minimalCompletionStage();
    }

    /** Stops watching. It does not wait for a call of the listener that is under way. */
    @Override
    public void close() {
        session.locked(() -> {
            changes.clear();
            end(null);
        });
    }

    /** The call that ends at the first answer, after which the session feeds the watch directly. */
    Call<Watch> opening() {
        return new Call<>(0) {
            @Override
            Wire.Request.Builder request(long waitLeftMs) {
                return Watch.this.request();
            }

            @Override
            void receive(Session same, Wire.Reply reply) throws ProtocolException {
                if (reply.hasListing()) {
                    Watch.this.receive(reply);
                    Watch.this.id = id;
                    session.watches.put(id, Watch.this);
                    session.finish(this, Watch.this, null);
                }
            }
        };
    }

    Wire.Request.Builder request() {
        return Wire.Request.newBuilder().setWatch(fields);
    }

    void receive(Wire.Reply reply) throws ProtocolException {
        if (reply.hasFailed()) {
            end(Failure.of(reply.getFailed()));
        } else if (reply.hasListing()) {
            LockInfo lock = Listings.only(reply.getListing());
            if (lock == null) {
                throw new ProtocolException("it sent a listing with no lock");
            }
            offer(lock);
        }
    }

    private void offer(LockInfo lock) {
        // Tokens have 63 bits, which leaves the sign for the flag.
        List<Long> holders = lock.holders().stream()
                .map(holder -> holder.released() ? ~holder.token() : holder.token()).toList();
        if (holders.equals(lastHolders)) {
            return;
        }
        lastHolders = holders;
        if (changes.size() == MAX_BEHIND) {
            changes.removeFirst();
        }
        changes.addLast(lock);
        if (!delivering) {
            delivering = true;
            session.callBack(this::deliver);
        }
    }

    private void deliver() {
        for (LockInfo lock = nextChange(); lock != null; lock = nextChange()) {
            try {
                listener.accept(lock);
            } catch (RuntimeException | Error failure) {
                Callbacks.report(failure);
            }
        }
    }

    private LockInfo nextChange() {
        session.enter();
        try {
            delivering = !changes.isEmpty();
            return changes.pollFirst();
        } finally {
            session.leave();
        }
    }

    /** A null failure is the user's own close. */
    void end(Failure failure) {
        if (session.watches.remove(id) != null) {
            session.sendCancel(id);
            session.callBack(failure == null ? () -> ended.complete(null)
                    : () -> ended.completeExceptionally(failure.toException()));
        }
    }
}
