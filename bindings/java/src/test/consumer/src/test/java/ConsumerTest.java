import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.dlock.DlockClient;
import io.dlock.testing.LocalAgent;
import java.sql.Connection;
import java.sql.DriverManager;
import java.util.Collections;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

/** The installed jar and the README's examples, as a user's project sees them. */
class ConsumerTest {
    private static final String DATABASE = "jdbc:h2:mem:sale";

    @RegisterExtension
    final LocalAgent agent = new LocalAgent();

    @Test
    void bringsNoProtobufToClashWithTheApplications() {
        assertThrows(
                ClassNotFoundException.class, () -> Class.forName("com.google.protobuf.Message"));
    }

    @Test
    void theFirstExampleFindsItsAgentInTheEnvironment() throws Exception {
        ProcessBuilder builder = new ProcessBuilder(
                "java", "-cp", System.getProperty("java.class.path"), "FirstLock");
        builder.environment().put("DLOCK_URL", agent.url());
        Process process = builder.redirectErrorStream(true).start();
        String output = new String(process.getInputStream().readAllBytes());
        assertTrue(output.matches("mine, with token \\d+\n"), output);
        assertEquals(0, process.waitFor());
    }

    @Test
    void theFlashSaleSellsExactlyItsStock() throws Exception {
        DlockClient locks = agent.client();
        Callable<Boolean> buyer = () -> {
            try (Connection db = DriverManager.getConnection(DATABASE)) {
                return FlashSale.buy(locks, db, "tv");
            }
        };
        ExecutorService buyers = Executors.newFixedThreadPool(16);
        try (Connection db = DriverManager.getConnection(DATABASE)) {
            db.createStatement().execute(
                    "CREATE TABLE stock AS SELECT 'tv' item, 50 units, 0::BIGINT fence");
            int sold = 0;
            for (Future<Boolean> bought : buyers.invokeAll(Collections.nCopies(120, buyer))) {
                sold += bought.get() ? 1 : 0;
            }
            assertEquals(50, sold);
        } finally {
            buyers.shutdownNow();
        }
    }
}
