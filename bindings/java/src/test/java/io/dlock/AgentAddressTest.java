package io.dlock;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.dlock.DlockException.Code;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** URLs as people type them. */
class AgentAddressTest {
    private static String refusal(String url) {
        return WithAgent.assertFails(Code.INVALID, () -> DlockClient.create(url));
    }

    @ParameterizedTest
    @ValueSource(strings = {"unix:///a b/c+d", " UNIX:///a%20b/c+d\r\n", "/a b/c+d"})
    void spellingsOfOnePathAgree(String url) {
        assertEquals(Path.of("/a b/c+d"), AgentAddress.parse(url).getPath());
    }

    @Test
    void aServersUrlIsAnsweredWithTheCommandToRun() {
        String message = refusal("ZK://a:2181,b:2181/locks?lease=5s");
        assertTrue(message.contains("dlock agent"), message);
        assertTrue(message.contains("--backend 'zk://a:2181,b:2181/locks?lease=5s'"), message);
    }

    @ParameterizedTest
    @ValueSource(strings = {
        "redis://:SECRET@host", "rediss://user:SECRET@SECRET/SECRET?SECRET@host/0",
        "redis+sentinel://host/name?sentinel_password=SECRET&SECRET",
        "redis+sentinel://:SECRET@host/name?Sentinel_Password=SECRET@SECRET",
        "redis://:SECRETpassword=SECRET@host", "redsi://:SECRET@host", "user:SECRET@host",
        "unix:///agent.sock?password=SECRET", "redis://user:SECRET",
    })
    void noRefusalShowsAPassword(String url) {
        assertFalse(refusal(url).contains("SECRET"), refusal(url));
    }

    @Test
    void unusablePathsAreRefusedWithTheCause() {
        assertTrue(refusal("unix://agent.sock").contains("absolute"));
        assertTrue(refusal("unix:///" + "x".repeat(200)).contains("shorter"));
        assertTrue(refusal("unix:///a%zz").contains("%25"));
        assertTrue(refusal("unix:///a%00").contains("NUL"));
    }
}
