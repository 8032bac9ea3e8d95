import io.dlock.DlockClient;
import io.dlock.Hold;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.time.Duration;

/** Usage: Worker LABEL SALES. The same as worker.py, in Java. */
public final class Worker {
    private Worker() {}

    public static void main(String[] args) throws Exception {
        Path stock = Path.of("stock");
        try (DlockClient client = DlockClient.create()) {
            System.out.println("ready");
            for (int i = 0; i < Integer.parseInt(args[1]); i++) {
                try (Hold hold = client.acquire("stock", Duration.ofSeconds(60))) {
                    int left = Integer.parseInt(Files.readString(stock)) - 1;
                    Thread.sleep(5);
                    Files.writeString(stock, Integer.toString(left));
                    String sale = hold.token() + " " + left + " " + args[0] + "\n";
                    Files.writeString(Path.of("ledger"), sale, StandardOpenOption.APPEND);
                }
            }
        }
    }
}
