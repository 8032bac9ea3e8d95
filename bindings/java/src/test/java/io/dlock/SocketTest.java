package io.dlock;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.dlock.DlockException.Code;
import io.dlock.internal.Wire;
import java.io.IOException;
import java.net.StandardProtocolFamily;
import java.net.UnixDomainSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** The socket's corners, against an agent that the test plays itself. */
class SocketTest {
    private static final long GREETING = 0x0053_5000_0010_0000L;

    @TempDir
    Path folder;

    private ServerSocketChannel listener;
    private SocketChannel peer;
    private DlockClient client;

    @BeforeEach
    void listen() throws IOException {
        Path path = folder.resolve("agent.sock");
        listener = ServerSocketChannel.open(StandardProtocolFamily.UNIX)
                .bind(UnixDomainSocketAddress.of(path));
        client = DlockClient.create("unix://" + path);
    }

    @AfterEach
    void close() throws IOException {
        client.close();
        listener.close();
        peer.close();
    }

    private void accept() throws IOException {
        peer = listener.accept();
        assertEquals(GREETING, read(8).getLong());
        assertTrue(receive().hasHello());
        peer.write(ByteBuffer.allocate(8).putLong(GREETING).flip());
        peer.write(frame(Wire.Reply.newBuilder().setWelcome(Wire.Welcome.getDefaultInstance())));
    }

    private ByteBuffer read(int size) throws IOException {
        ByteBuffer bytes = ByteBuffer.allocate(size);
        while (bytes.hasRemaining()) {
            assertTrue(peer.read(bytes) > 0, "the client closed the connection");
        }
        return bytes.flip();
    }

    private Wire.Request receive() throws IOException {
        return Wire.Request.parseFrom(read((int) read(9).getLong(1)));
    }

    private static ByteBuffer frame(Wire.Reply.Builder reply) {
        byte[] body = reply.build().toByteArray();
        return ByteBuffer.allocate(9 + body.length)
                .put((byte) 1).putLong(body.length).put(body).flip();
    }

    private static ByteBuffer grant(Wire.Request request, Duration valid) {
        return frame(Wire.Reply.newBuilder().setId(request.getId()).setGranted(
                Wire.Granted.newBuilder().addTokens(256).setLease(1)
                        .setValidUntilUs(request.getClockUs() + valid.toNanos() / 1000)));
    }

    @Test
    void aFullSocketDelaysNoLossNoticeAndDropsNoRequest() throws Exception {
        CompletableFuture<Hold> held = client.acquireAsync("held");
        accept();
        peer.write(grant(receive(), Duration.ofSeconds(1)));
        Hold hold = held.get();
        String padding = "x".repeat(100_000);
        for (int i = 0; i < 50; i++) {
            client.acquireAsync(i + padding);
        }
        assertEquals(Code.LOST, hold.lost().toCompletableFuture().get().code());
        for (int i = 0; i < 50;) {
            Wire.Request request = receive();
            if (!request.hasConfirmLoss()) {
                assertEquals(i++ + padding, request.getAcquire().getNames(0).toStringUtf8());
            }
        }
    }

    @Test
    void anAgentThatReadsNothingCannotFillTheHeap() throws Exception {
        client.acquireAsync("first");
        accept();
        LockOptions bulky = LockOptions.defaults().note("x".repeat(1_000_000));
        List<CompletableFuture<Hold>> calls = new ArrayList<>();
        WithAgent.eventually(() -> {
            calls.add(client.acquireAsync("a", bulky));
            return calls.stream().anyMatch(CompletableFuture::isCompletedExceptionally);
        });
        WithAgent.assertFails(Code.LIMIT, () -> client.acquire("a"));
    }

    @Test
    void repliesMayBeHugeOrComeByTheByte() throws Exception {
        CompletableFuture<LockInfo> inspected = client.inspectAsync("a");
        accept();
        String note = "n".repeat(5_000_000);
        peer.write(frame(Wire.Reply.newBuilder().setId(receive().getId())
                .setListing(Wire.Listing.newBuilder().addLocks(Wire.Lock.newBuilder()
                        .addHolders(Wire.Party.newBuilder().setNote(note))))));
        assertEquals(note, inspected.get().holders().get(0).note());

        CompletableFuture<Hold> held = client.acquireAsync("a");
        for (byte piece : grant(receive(), Duration.ofHours(1)).array()) {
            peer.write(ByteBuffer.wrap(new byte[] {piece}));
            Thread.sleep(1);
        }
        assertEquals(256, held.get().token());
    }
}
