package io.dlock;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.channels.CancelledKeyException;
import java.nio.channels.ClosedSelectorException;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.time.Duration;
import java.util.function.Consumer;

/** A selector on at most one connection. One thread at a time waits in it, and any may wake it. */
final class Lookout {
    private final Selector selector;
    private Connection connection;
    private SelectionKey key;
    private int ready;
    private final Consumer<SelectionKey> noteReady = selected -> ready = selected.readyOps();

    Lookout() {
        try {
            selector = Selector.open();
        } catch (IOException failure) {
            throw new UnavailableException("cannot create a client (" + failure.getMessage()
                    + "): share one client, or raise the limit on open files", Duration.ZERO);
        }
    }

    boolean isOn(Connection other) {
        return connection == other;
    }

    /** Needs the session's lock, which keeps {@code target} open. It may be null. */
    void watch(Connection target, int operations) {
        if (target != connection && key != null) {
            key.cancel();
            key = null;
        }
        connection = target;
        try {
            if (key != null) {
                key.interestOps(operations);
            } else if (target != null) {
                key = target.channel().register(selector, operations);
            }
        } catch (IOException failure) {
            throw new UncheckedIOException(failure);
        }
    }

    /** Returns the operations that are ready. A time-out of 0 is no limit. */
    int await(long timeoutMs) {
        ready = 0;
        try {
            selector.select(noteReady, timeoutMs);
        } catch (ClosedSelectorException | CancelledKeyException ended) {
            return 0;
        } catch (IOException failure) {
            throw new UncheckedIOException(failure);
        }
        return ready;
    }

    void wake() {
        selector.wakeup();
    }

    void close() {
        try {
            selector.close();
        } catch (IOException failure) {
            Callbacks.report(failure);
        }
    }
}
