package io.dlock;

import io.dlock.DlockException.Code;
import io.dlock.Grant.Lease;
import io.dlock.Grant.State;
import io.dlock.internal.Wire;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * The life of a client's grants: deadlines, claims, loss and release, as proto/README.md has them.
 * Guarded by the session's lock. An extension costs the same however many grants it covers.
 */
final class Grants {
    private final Session session;
    /** Those that are HELD, CLAIMING or LEAVING. */
    private final Map<Long, Grant> open = new LinkedHashMap<>();
    /** The present connection's leases. */
    private final Map<Long, Lease> leases = new HashMap<>();
    private long marginUs;

    Grants(Session session) {
        this.session = session;
    }

    boolean isEmpty() {
        return open.isEmpty();
    }

    /** The longest margin that any grant has had. */
    long marginUs() {
        return marginUs;
    }

    void add(Grant grant) {
        open.put(grant.id, grant);
        grant.connection = session.connection();
        join(grant, grant.granted);
        long limitUs = grant.granted.getLimitUs();
        if (limitUs != 0) {
            grant.limitTimer = session.timers.start(limitUs, () -> expire(grant));
        }
    }

    private void join(Grant grant, Wire.Granted granted) {
        Lease lease = leases.get(granted.getLease());
        if (lease == null) {
            lease = new Lease(granted.getLease());
            lease.deadlineUs = granted.getValidUntilUs();
            leases.put(lease.id, lease);
            watchDeadline(lease);
        }
        lease.deadlineUs = Math.max(lease.deadlineUs, granted.getValidUntilUs());
        lease.grants.add(grant);
        grant.lease = lease;
        marginUs = Math.max(marginUs, granted.getMarginUs());
    }

    /** The agent names a new lease whenever a client has had no holds, so none may linger. */
    private void leave(Grant grant) {
        Lease lease = grant.lease;
        if (lease.grants.remove(grant) && lease.grants.isEmpty()) {
            leases.remove(lease.id, lease);
            session.timers.stop(lease.timer);
        }
    }

    private void watchDeadline(Lease lease) {
        long watchedUs = lease.deadlineUs;
        lease.timer = session.timers.start(watchedUs, () -> {
            if (lease.deadlineUs > watchedUs) {
                watchDeadline(lease);
            } else {
                List.copyOf(lease.grants).forEach(this::expire);
            }
        });
    }

    void extend(Wire.Deadline deadline) {
        Lease lease = leases.get(deadline.getLease());
        if (lease != null) {
            lease.deadlineUs = Math.max(lease.deadlineUs, deadline.getValidUntilUs());
        }
    }

    void receive(Wire.Reply reply) {
        Grant grant = open.get(reply.getId());
        if (grant == null) {
            return;
        }
        if (reply.hasLost()) {
            lose(grant, reply.getLost().getMessage());
        } else if (grant.state == State.CLAIMING && reply.hasFailed()) {
            lose(grant, reply.getFailed().getMessage());
        } else if (grant.state == State.CLAIMING && reply.hasGranted()) {
            // A late answer proves nothing: the lock may have had another holder meanwhile.
            if (session.clock.now() >= grant.deadlineUs()) {
                expire(grant);
            } else {
                leave(grant);
                join(grant, reply.getGranted());
                grant.state = State.HELD;
            }
        }
    }

    /** Returns whether the grant is valid, and declares it lost if its deadline has passed. */
    boolean check(Grant grant) {
        while (grant.isLive()) {
            // Read before the socket, so that a pause in between cannot cause a false loss.
            long nowUs = session.clock.now();
            if (nowUs < grant.deadlineUs()) {
                return true;
            }
            session.receive();
            if (grant.isLive() && nowUs >= grant.deadlineUs()) {
                expire(grant);
            }
        }
        return false;
    }

    private void expire(Grant grant) {
        if (grant.state == State.LEAVING) {
            remove(grant, State.ENDED);
            session.giveUp(grant.id);
        } else if (grant.deadlineUs() == grant.granted.getLimitUs()) {
            lose(grant, "its max_hold ran out: finish sooner, or allow longer");
        } else {
            lose(grant, "the agent at " + session.url() + " did not extend it in time:"
                    + " stop the work that it guards, and see `dlock doctor`");
        }
    }

    private void lose(Grant grant, String cause) {
        Failure failure = new Failure(
                Code.LOST, "lost the lock " + Fields.quote(grant.names.get(0)) + ": " + cause);
        grant.failure = failure;
        remove(grant, State.LOST);
        if (grant.notices != null) {
            grant.notices.forEach(notice -> notify(notice, failure));
            grant.notices = null;
        }
        send(grant, Wire.Request.newBuilder()
                .setConfirmLoss(Wire.ConfirmLoss.getDefaultInstance()));
    }

    private void notify(Grant.Notice notice, Failure failure) {
        notice.lost.countDown();
        session.callBack(() -> notice.stage.complete(new LockLostException(failure.message())));
    }

    void subscribe(Grant grant, Grant.Notice notice) {
        if (grant.isLive()) {
            if (grant.notices == null) {
                grant.notices = new HashSet<>();
            }
            grant.notices.add(notice);
        } else if (grant.failure != null && grant.failure.code() == Code.LOST) {
            notify(notice, grant.failure);
        }
    }

    void unsubscribe(Grant grant, Grant.Notice notice) {
        if (check(grant) && grant.notices != null) {
            grant.notices.remove(notice);
        }
    }

    /**
     * Ends the grant's validity for its release. Returns why it had ended already, or null if it
     * had not; then the caller sends the Release, if there is a connection.
     */
    Failure surrender(Grant grant) {
        if (!check(grant)) {
            releaseUnconfirmed(grant);
            return grant.failure;
        }
        if (session.connection() == null) {
            grant.state = State.LEAVING;
        } else {
            remove(grant, State.ENDED);
        }
        return null;
    }

    void releaseUnconfirmed(Grant grant) {
        send(grant, Wire.Request.newBuilder()
                .setRelease(Wire.Release.newBuilder().setUnconfirmed(true)));
    }

    /** Ends a grant that its caller never saw. Unlike Release, Cancel leaves no min_hold behind. */
    void discard(Grant grant) {
        if (grant.state == State.HELD && grant.claims == 0) {
            remove(grant, State.ENDED);
            session.sendCancel(grant.id);
        } else if (surrender(grant) == null) {
            releaseUnconfirmed(grant);
        }
    }

    void disconnected() {
        leases.clear();
        for (Grant grant : open.values()) {
            if (grant.state == State.HELD) {
                grant.state = State.CLAIMING;
            }
        }
    }

    void claimAll() {
        for (Grant grant : List.copyOf(open.values())) {
            if (session.clock.now() >= grant.deadlineUs()) {
                expire(grant);
                continue;
            }
            grant.connection = session.connection();
            send(grant, Wire.Request.newBuilder().setClaim(Wire.Claim.newBuilder()
                    .setAcquire(grant.acquire).setTicket(grant.granted.getTicket())
                    .setAttempt(++grant.claims).setValidUntilUs(grant.deadlineUs())
                    .setLimitUs(grant.granted.getLimitUs())));
            if (grant.state == State.LEAVING) {
                remove(grant, State.ENDED);
                if (!session.isCalling(grant.id)) {
                    releaseUnconfirmed(grant);
                }
            }
        }
    }

    void loseAll(String cause) {
        List.copyOf(open.values()).forEach(grant -> lose(grant, cause));
    }

    void close() {
        for (Grant grant : List.copyOf(open.values())) {
            grant.failure = Failure.CLOSED;
            remove(grant, State.ENDED);
        }
    }

    private void remove(Grant grant, State last) {
        grant.state = last;
        open.remove(grant.id);
        leave(grant);
        session.timers.stop(grant.limitTimer);
    }

    private void send(Grant grant, Wire.Request.Builder request) {
        if (grant.connection == session.connection()) {
            session.send(grant.id, request);
        }
    }
}
