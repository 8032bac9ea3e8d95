package io.dlock;

import java.net.URLDecoder;
import java.net.UnixDomainSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.Locale;
import java.util.Set;

/** Turns an agent's URL into its socket's address, and any other URL into advice. */
final class AgentAddress {
    static final String DEFAULT_URL = "unix:///run/dlock/agent.sock";

    /** The JDK allows one byte less than the kernel. */
    private static final int MAX_PATH_BYTES = 106;
    private static final Set<String> SERVER_SCHEMES = Set.of(
            "redis", "rediss", "redis+sentinel", "rediss+sentinel", "redlock", "zk", "local");

    private AgentAddress() {
    }

    /** A blank URL means DLOCK_URL, or else the default. */
    static UnixDomainSocketAddress parse(String given) {
        String url = given.isBlank() ? System.getenv().getOrDefault("DLOCK_URL", "") : given;
        url = url.isBlank() ? DEFAULT_URL : url.strip();
        int colon = url.indexOf("://");
        String scheme = url.substring(0, Math.max(colon, 0)).toLowerCase(Locale.ROOT);
        if (SERVER_SCHEMES.contains(scheme)) {
            throw Failure.invalid("this URL names a back end, and a Java client talks to an agent:"
                    + " run `dlock agent --socket /tmp/dlock.sock --backend '" + scheme + "://"
                    + withoutSecrets(url.substring(colon + 3))
                    + "'` and connect to unix:///tmp/dlock.sock");
        }
        if (url.startsWith("/")) {
            return socketAt(url);
        }
        // The text is not repeated, since a mistyped URL may hold a password anywhere.
        if (!scheme.equals("unix") || !url.startsWith("/", colon + 3)) {
            throw Failure.invalid("an agent's URL is unix:// and an absolute path, such as "
                    + DEFAULT_URL);
        }
        if (url.contains("?")) {
            throw Failure.invalid("an agent's URL takes no options: put them in the URL of"
                    + " `dlock agent --backend`");
        }
        try {
            String path = url.substring(colon + 3).replace("+", "%2B");
            return socketAt(URLDecoder.decode(path, StandardCharsets.UTF_8));
        } catch (IllegalArgumentException badEscape) {
            throw Failure.invalid("the agent's URL has a % that starts no escape: write it %25");
        }
    }

    private static UnixDomainSocketAddress socketAt(String path) {
        if (path.getBytes(StandardCharsets.UTF_8).length > MAX_PATH_BYTES) {
            throw Failure.invalid("a socket's path has at most " + MAX_PATH_BYTES
                    + " bytes: give the agent a shorter --socket");
        }
        try {
            return UnixDomainSocketAddress.of(path);
        } catch (IllegalArgumentException unusable) {
            throw Failure.invalid("the socket's path has a NUL, or a character that this JVM's"
                    + " locale cannot put in a file name: give the agent another --socket");
        }
    }

    /** An unescaped password may hold any of "@?&amp;/", so this errs towards hiding more. */
    private static String withoutSecrets(String rest) {
        String shown = rest.replaceFirst("(?is)(password\\s*=).*", "$1***");
        int at = rest.lastIndexOf('@');
        if (at >= 0) {
            boolean inOption = !shown.equals(rest) && at >= shown.length() - "***".length();
            shown = inOption ? "***" : "***" + shown.substring(at);
        } else if (!rest.startsWith("[")) {
            // What follows a colon and is no port may be a password whose host was forgotten.
            shown = shown.replaceFirst("(?s):(?!\\d+([,/?]|$)).*", ":***");
        }
        return shown.replaceAll("\\p{Cc}", "?").replace("'", "%27");
    }
}
