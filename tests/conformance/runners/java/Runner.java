import io.dlock.DlockException;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.net.URLDecoder;
import java.net.URLEncoder;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CancellationException;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.stream.Collectors;

/** The line protocol of tests/conformance/README.md. Each actor is a thread. */
final class Runner {
    private Runner() {
    }

    public static void main(String[] arguments) throws IOException {
        Commands commands = new Commands();
        Map<String, Executor> actors = new HashMap<>();
        BufferedReader input =
                new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            List<String> words = Arrays.stream(line.split(" ")).map(Runner::unescape).toList();
            actors.computeIfAbsent(words.get(0), actor -> Executors.newSingleThreadExecutor())
                    .execute(() -> answer(commands, words));
        }
        System.exit(0);
    }

    private static void answer(Commands commands, List<String> words) {
        String actor = words.get(0);
        try {
            say(actor, "ok", commands.run(words.get(1), words.subList(2, words.size())));
        } catch (DlockException failure) {
            say(actor, failure.code().name(), List.of(failure.getMessage()));
        } catch (InterruptedException | CancellationException cancelled) {
            say(actor, "CANCELLED", List.of(cancelled));
        } catch (IOException | RuntimeException failure) {
            say(actor, "ERROR", List.of(failure));
        }
    }

    static void say(String actor, String outcome, List<?> words) {
        System.out.println(actor + " " + outcome + words.stream()
                .map(word -> " " + escape(word.toString())).collect(Collectors.joining()));
    }

    private static String escape(String word) {
        return word.isEmpty()
                ? "%" : URLEncoder.encode(word, StandardCharsets.UTF_8).replace("+", "%20");
    }

    private static String unescape(String word) {
        return word.equals("%")
                ? "" : URLDecoder.decode(word.replace("+", "%2B"), StandardCharsets.UTF_8);
    }
}
