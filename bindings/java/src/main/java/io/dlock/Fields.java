package io.dlock;

import com.google.protobuf.ByteString;
import com.google.protobuf.MessageLite;
import io.dlock.internal.Wire;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Objects;

/** Turns Java values into fields of requests, and refuses those that the wire would change. */
final class Fields {
    /** The wait_ms of a call that waits for as long as it takes. */
    static final long NO_LIMIT = -1;
    static final Duration LONGEST = Duration.ofDays(3653);
    static final Wire.Hello HELLO = Wire.Hello.newBuilder().setMinVersion(1).setMaxVersion(1)
            .setHost(ByteString.copyFromUtf8(host()))
            .setPid((int) ProcessHandle.current().pid())
            .setCommand(ByteString.copyFromUtf8(command()))
            .build();

    /** 1 MiB, less room for what a Request and a Claim add. */
    private static final int MAX_BODY_BYTES = (1 << 20) - 1024;

    private Fields() {
    }

    /** The JDK encodes half a surrogate pair as '?', which would make two names one lock. */
    static ByteString text(String what, String text) {
        Objects.requireNonNull(text, what);
        int index = 0;
        while (index < text.length()) {
            int point = text.codePointAt(index);
            if (point >= Character.MIN_SURROGATE && point <= Character.MAX_SURROGATE) {
                throw Failure.invalid("the " + what + " has half of a surrogate pair at index "
                        + index + ": give whole Unicode characters");
            }
            index += Character.charCount(point);
        }
        return ByteString.copyFromUtf8(text);
    }

    static long millis(String what, Duration duration) {
        Objects.requireNonNull(duration, what);
        if (duration.isNegative() || duration.compareTo(LONGEST) > 0) {
            throw Failure.invalid(what + " is " + duration
                    + ": give a duration from zero to ten years, or leave it out");
        }
        return duration.plusNanos(999_999).toMillis();
    }

    static <M extends MessageLite> M sized(M body) {
        if (body.getSerializedSize() > MAX_BODY_BYTES) {
            throw new DlockException(DlockException.Code.LIMIT,
                    "the request is over 1 MiB: use fewer or shorter names, or less text");
        }
        return body;
    }

    /** Quotes users' text for a message, with nothing left that a terminal or log would act on. */
    static String quote(String text) {
        StringBuilder quoted = new StringBuilder("\"");
        text.codePoints().forEach(point -> {
            if (Character.isISOControl(point) || Character.getType(point) == Character.FORMAT) {
                quoted.append(String.format("\\u%04x", point));
            } else {
                quoted.append(point == '"' || point == '\\' ? "\\" : "").appendCodePoint(point);
            }
        });
        return quoted.append('"').toString();
    }

    /** InetAddress.getLocalHost would ask the resolver, which can take seconds. */
    private static String host() {
        try (InputStream file = new FileInputStream("/proc/sys/kernel/hostname")) {
            byte[] name = new byte[256];
            int length = Math.max(file.read(name), 0);
            return new String(name, 0, length, StandardCharsets.UTF_8).strip();
        } catch (IOException notLinux) {
            return System.getenv().getOrDefault("HOSTNAME", "");
        }
    }

    /** The main class or jar without its arguments, which may hold secrets. */
    private static String command() {
        String main = System.getProperty("sun.java.command", "").strip().split(" ")[0];
        return ("java " + main.substring(main.lastIndexOf('/') + 1)).strip();
    }
}
