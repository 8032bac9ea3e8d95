import java.util.List;

/** A lock library's connection. */
interface Client {
    /** Takes a lock, and returns what releases it. */
    interface Taker {
        AutoCloseable take() throws Exception;
    }

    Taker lock(List<String> names, boolean shared, Run run);

    default void close() {
    }

    static Client open(String library, String target, Command setup) throws Exception {
        return switch (library) {
            case "dlock" -> new DlockLocks(target);
            case "redisson" -> new RedissonLocks(target, setup);
            case "curator" -> new CuratorLocks(target);
            case "nothing" -> (names, shared, run) -> () -> () -> { };
            default -> throw new IllegalArgumentException(library);
        };
    }
}
