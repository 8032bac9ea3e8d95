import java.io.BufferedReader;
import java.io.IOException;
import java.util.HashMap;
import java.util.Map;

/** A line from the driver. */
record Command(String verb, Map<String, String> settings) {
    static Command read(BufferedReader input) throws IOException {
        String[] words = input.readLine().split(" ");
        Map<String, String> settings = new HashMap<>();
        for (int i = 1; i < words.length; i++) {
            String[] pair = words[i].split("=", 2);
            settings.put(pair[0], pair[1]);
        }
        return new Command(words[0], settings);
    }

    String text(String key) {
        return settings.get(key);
    }

    int number(String key) {
        return Integer.parseInt(text(key));
    }
}
