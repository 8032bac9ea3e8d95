import java.nio.LongBuffer;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.IntStream;
import java.util.stream.LongStream;

/** One thread's cycles. */
final class Caller {
    private static final long SPIN_BELOW_NANOS = 1_000_000;

    private final int number;
    private final Client client;
    private final Run run;
    private final LongBuffer board;
    private final SplittableRandom random;
    private final Map<Integer, Client.Taker> locks = new HashMap<>();
    private final LongStream.Builder samples = LongStream.builder();
    private int overlaps;

    Caller(int number, Client client, Run run, LongBuffer board) {
        this.number = number;
        this.client = client;
        this.run = run;
        this.board = board;
        random = new SplittableRandom(number);
    }

    void work(long end) throws Exception {
        int fewest = Math.max(run.cycles(), 1);
        for (int cycle = 1; cycle <= fewest || System.nanoTime() < end; cycle++) {
            boolean shared =
                    run.kind().equals("read-write") && (cycle + number) % run.writeEvery() != 0;
            if (run.names() == 0) {
                String name = run.prefix() + number + "-" + cycle;
                turn(client.lock(List.of(name), shared, run), number, shared);
            } else {
                int first = (int) (run.names() * Math.pow(random.nextDouble(), run.skew()));
                turn(locks.computeIfAbsent(shared ? ~first : first,
                        key -> client.lock(namesFrom(first), shared, run)), first, shared);
            }
        }
    }

    private List<String> namesFrom(int first) {
        return IntStream.range(first, first + run.width()).mapToObj(i -> run.prefix() + i).toList();
    }

    private void turn(Client.Taker lock, int first, boolean shared) throws Exception {
        long mine = shared ? 0 : number + 1;
        long asked = System.nanoTime();
        AutoCloseable hold = lock.take();
        long granted = System.nanoTime();
        mark(first, 0, mine);
        long end = granted + run.holdNanos();
        for (long now = granted; now < end; now = System.nanoTime()) {
            if (run.holdNanos() >= SPIN_BELOW_NANOS) {
                LockSupport.parkNanos(end - now);
            }
        }
        mark(first, mine, 0);
        long leaving = System.nanoTime();
        if (!run.keep()) {
            hold.close();
        }
        samples.add(number).add(asked).add(granted).add(leaving).add(System.nanoTime());
    }

    private void mark(int first, long expected, long next) {
        if (run.keep() || run.kind().equals("semaphore")) {
            return;
        }
        for (int slot = first; slot < first + run.width(); slot++) {
            overlaps += board.get(slot) == expected ? 0 : 1;
            board.put(slot, next);
        }
    }

    LongStream samples() {
        return samples.build();
    }

    int overlaps() {
        return overlaps;
    }
}
