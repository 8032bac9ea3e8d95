import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.RandomAccessFile;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.LongBuffer;
import java.nio.channels.FileChannel;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicLong;

/** The Java worker: a platform thread a caller. See ../../README.md. */
final class Worker {
    private static final BufferedReader INPUT =
            new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));

    private Worker() {
    }

    public static void main(String[] args) throws Exception {
        Thread.setDefaultUncaughtExceptionHandler((thread, failure) -> {
            failure.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        LongBuffer board;
        try (var file = new RandomAccessFile(args[1], "rw")) {
            board = file.getChannel().map(FileChannel.MapMode.READ_WRITE, 0, file.length())
                    .order(ByteOrder.nativeOrder()).asLongBuffer();
        }
        List<Client> clients = new ArrayList<>();
        while (true) {
            Command given = Command.read(INPUT);
            if (given.verb().equals("run")) {
                run(clients, given, board);
                continue;
            }
            clients.forEach(Client::close);
            clients.clear();
            for (String target : given.text("targets").split(";")) {
                clients.add(Client.open(args[0], target, given));
            }
            System.out.println("ready");
        }
    }

    private static void run(List<Client> clients, Command given, LongBuffer board)
            throws Exception {
        var start = new CountDownLatch(1);
        var end = new AtomicLong();
        List<Caller> callers = new ArrayList<>();
        List<Thread> threads = new ArrayList<>();
        for (int i = 0; i < given.number("callers"); i++) {
            var caller = new Caller(given.number("first") + i, clients.get(i % clients.size()),
                    new Run(given), board);
            callers.add(caller);
            threads.add(new Thread(() -> {
                try {
                    start.await();
                    caller.work(end.get());
                } catch (Exception failure) {
                    throw new IllegalStateException(failure);
                }
            }));
        }
        threads.forEach(Thread::start);
        System.out.println("armed");
        end.set(Long.parseLong(Command.read(INPUT).text("end")));
        start.countDown();
        for (Thread thread : threads) {
            thread.join();
        }
        long[] samples = callers.stream().flatMapToLong(Caller::samples).toArray();
        ByteBuffer out = ByteBuffer.allocate(Long.BYTES * samples.length);
        out.order(ByteOrder.nativeOrder()).asLongBuffer().put(samples);
        Files.write(Path.of(given.text("out")), out.array());
        System.out.println("done " + callers.stream().mapToInt(Caller::overlaps).sum());
    }
}
