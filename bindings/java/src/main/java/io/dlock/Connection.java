package io.dlock;

import com.google.protobuf.CodedOutputStream;
import com.google.protobuf.InvalidProtocolBufferException;
import io.dlock.internal.Wire;
import java.io.EOFException;
import java.io.IOException;
import java.net.ProtocolException;
import java.net.StandardProtocolFamily;
import java.net.UnixDomainSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.SocketChannel;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.locks.ReentrantLock;

/**
 * One socket and its framing. It never blocks, so an interrupt cannot close it. Reading needs the
 * session's lock. Flushing is done outside it, by one thread at a time for all the others.
 */
final class Connection {
    private static final long GREETING = 0x0053_5000_0010_0000L;
    private static final byte FRAME_MARK = 1;
    private static final int HEADER_BYTES = 9;
    private static final int MAX_REPLY_BYTES = 16 << 20;
    /** The most to move in one call, since the JDK keeps a buffer of that size for each thread. */
    private static final int CHUNK_BYTES = 64 << 10;

    private final SocketChannel channel;
    private ByteBuffer input = ByteBuffer.allocate(CHUNK_BYTES).flip();
    private boolean greeted;

    private final ReentrantLock queueing = new ReentrantLock();
    private ByteBuffer queued = ByteBuffer.allocate(CHUNK_BYTES).putLong(GREETING);
    private final AtomicBoolean flushing = new AtomicBoolean();
    private ByteBuffer leaving = ByteBuffer.allocate(CHUNK_BYTES).flip();
    private volatile boolean unsent;
    private volatile boolean stalled;

    private Connection(SocketChannel channel) {
        this.channel = channel;
    }

    static Connection open(UnixDomainSocketAddress address) throws IOException {
        SocketChannel channel = SocketChannel.open(StandardProtocolFamily.UNIX);
        try {
            channel.configureBlocking(false);
            if (!channel.connect(address) && !channel.finishConnect()) {
                throw new IOException("it is not accepting connections");
            }
            return new Connection(channel);
        } catch (IOException failure) {
            channel.close();
            throw failure;
        }
    }

    SocketChannel channel() {
        return channel;
    }

    void queue(Wire.Request request) {
        int size = request.getSerializedSize();
        queueing.lock();
        try {
            if (queued.remaining() < HEADER_BYTES + size) {
                queued = ByteBuffer.allocate(2 * queued.capacity() + size).put(queued.flip());
            }
            int body = queued.position() + HEADER_BYTES;
            request.writeTo(CodedOutputStream.newInstance(queued.array(), body, size));
            queued.put(FRAME_MARK).putLong(size).position(body + size);
            unsent = true;
        } catch (IOException impossible) {
            throw new AssertionError("the buffer was sized for the request", impossible);
        } finally {
            queueing.unlock();
        }
    }

    int queuedBytes() {
        queueing.lock();
        try {
            return queued.position();
        } finally {
            queueing.unlock();
        }
    }

    /** Returns false if this call filled the socket; flushing then rests until {@link #resume}. */
    boolean flush() {
        boolean flowing = true;
        while (unsent && !stalled && flushing.compareAndSet(false, true)) {
            try {
                if (takeQueued() && !write()) {
                    stalled = true;
                    flowing = false;
                }
            } finally {
                flushing.set(false);
            }
        }
        return flowing;
    }

    boolean isStalled() {
        return stalled;
    }

    void resume() {
        stalled = false;
    }

    private boolean takeQueued() {
        if (leaving.hasRemaining()) {
            return true;
        }
        queueing.lock();
        try {
            ByteBuffer spare = leaving.capacity() > CHUNK_BYTES
                    ? ByteBuffer.allocate(CHUNK_BYTES) : leaving.clear();
            leaving = queued.flip();
            queued = spare;
            unsent = leaving.hasRemaining();
            return unsent;
        } finally {
            queueing.unlock();
        }
    }

    private boolean write() {
        int end = leaving.limit();
        try {
            channel.write(leaving.limit(Math.min(end, leaving.position() + CHUNK_BYTES)));
            return !leaving.hasRemaining();
        } catch (IOException ended) {
            // The reader ends the connection, once it has read what the agent said last.
            return false;
        } finally {
            leaving.limit(end);
        }
    }

    /** Reads once, and returns whether more may be waiting. */
    boolean read() throws IOException {
        if (input.remaining() == input.capacity()) {
            input = ByteBuffer.allocate(2 * input.capacity()).put(input);
        } else if (!input.hasRemaining() && input.capacity() > CHUNK_BYTES) {
            input = ByteBuffer.allocate(CHUNK_BYTES);
        } else if (input.position() == 0) {
            input.position(input.limit());
        } else {
            input.compact();
        }
        try {
            input.limit(Math.min(input.capacity(), input.position() + CHUNK_BYTES));
            if (channel.read(input) < 0) {
                throw new EOFException("it closed the connection");
            }
            return !input.hasRemaining();
        } finally {
            input.flip();
        }
    }

    /** Returns the next reply that has been read whole, or null. */
    Wire.Reply nextReply() throws ProtocolException {
        if (!greeted && input.remaining() >= Long.BYTES) {
            if (input.getLong() != GREETING) {
                throw new ProtocolException("its greeting is not a dlock agent's");
            }
            greeted = true;
        }
        if (input.remaining() < HEADER_BYTES) {
            return null;
        }
        int start = input.position();
        long size = input.getLong(start + 1);
        if (input.get(start) != FRAME_MARK || size < 0 || size > MAX_REPLY_BYTES) {
            throw new ProtocolException("it sent a malformed frame");
        }
        if (input.remaining() < HEADER_BYTES + size) {
            return null;
        }
        input.position(start + HEADER_BYTES + (int) size);
        try {
            return Wire.Reply.parser().parseFrom(input.array(), start + HEADER_BYTES, (int) size);
        } catch (InvalidProtocolBufferException malformed) {
            throw new ProtocolException("it sent a malformed message");
        }
    }

    void close() {
        // The descriptor outlives close() until each selector has let go, so tell the agent now.
        try (channel) {
            channel.shutdownOutput();
        } catch (IOException ignored) {
            // The agent's end has gone already.
        }
    }
}
