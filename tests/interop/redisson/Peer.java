import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.TimeUnit;
import org.redisson.Redisson;
import org.redisson.api.RLock;
import org.redisson.api.RedissonClient;
import org.redisson.client.codec.StringCodec;
import org.redisson.config.Config;

/** Redisson obeys the commands in ../peers.py, on the server given as the argument. */
public final class Peer {
    private Peer() {
    }

    public static void main(String[] arguments) throws IOException, InterruptedException {
        Config config = new Config().setCodec(StringCodec.INSTANCE).setNettyThreads(2);
        config.useSingleServer().setAddress("redis://" + arguments[0])
                .setConnectionMinimumIdleSize(1).setTimeout(60_000);
        RedissonClient client = Redisson.create(config);
        var lines = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = lines.readLine(); line != null; line = lines.readLine()) {
            String[] words = line.split(" ", 2);
            RLock lock = client.getLock(words[1]);
            if (words[0].equals("unlock")) {
                lock.unlock();
                System.out.println(true);
            } else {
                System.out.println(lock.tryLock(words[0].equals("try") ? 0 : 60, TimeUnit.SECONDS));
            }
        }
        client.shutdown();
    }
}
