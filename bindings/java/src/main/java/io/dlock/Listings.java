package io.dlock;

import io.dlock.internal.Wire;
import java.time.Duration;
import java.util.List;

/** Turns the wire's descriptions of locks and findings into the public records. */
final class Listings {
    private Listings() {
    }

    /** Returns the listing's one lock, or null if it has none. */
    static LockInfo only(Wire.Listing listing) {
        return listing.getLocksCount() == 0 ? null : lock(listing.getLocks(0), listing);
    }

    static LockInfo lock(Wire.Lock lock, Wire.Listing listing) {
        return new LockInfo(lock.getName(), parties(lock.getHoldersList()),
                parties(lock.getWaitersList()), lock.getHolderCount(), lock.getWaiterCount(),
                Duration.ofMillis(Integer.toUnsignedLong(listing.getGraceMs())));
    }

    static List<Finding> findings(Wire.Report report) {
        return report.getFindingsList().stream().map(finding -> new Finding(finding.getBackend(),
                severity(finding.getSeverity()), finding.getText(), finding.getRemedy())).toList();
    }

    private static Finding.Severity severity(Wire.Severity severity) {
        return switch (severity) {
            case SEVERITY_OK -> Finding.Severity.OK;
            case SEVERITY_WARNING -> Finding.Severity.WARNING;
            default -> Finding.Severity.PROBLEM;
        };
    }

    private static List<Party> parties(List<Wire.Party> parties) {
        return parties.stream().map(party -> new Party(party.getHost(),
                Integer.toUnsignedLong(party.getPid()), party.getCommand(), party.getNote(),
                party.getToken(), Duration.ofMillis(party.getAgeMs()), party.getShared(),
                party.getPermits(), party.getQueued(), party.getBroken(), party.getReleased(),
                Duration.ofMillis(party.getMinHoldLeftMs()))).toList();
    }
}
