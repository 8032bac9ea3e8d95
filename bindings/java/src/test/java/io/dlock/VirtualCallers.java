package io.dlock;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.locks.Lock;

/** A program that hangs on one carrier if a waiting caller pins it. */
final class VirtualCallers {
    private static int counter;

    private VirtualCallers() {
    }

    public static void main(String[] arguments) throws Exception {
        ExecutorService threads = Executors.newVirtualThreadPerTaskExecutor();
        try (DlockClient client = DlockClient.create(arguments[0])) {
            Hold gate = client.acquire("a");
            Lock lock = client.asLock("a");
            List<Future<?>> callers = new ArrayList<>();
            for (int i = 0; i < 1000; i++) {
                callers.add(threads.submit(() -> {
                    lock.lock();
                    int seen = counter;
                    Thread.yield();
                    counter = seen + 1;
                    lock.unlock();
                }));
            }
            threads.submit(gate::release).get();
            for (Future<?> caller : callers) {
                caller.get();
            }
        }
        System.out.println(counter);
    }
}
