package io.dlock;

import io.dlock.internal.Wire;

/** A confirmed Release. It shares its id with the grant that it ends. */
final class ReleaseCall extends Call<Void> {
    private final Grant grant;

    ReleaseCall(Grant grant) {
        super(0);
        this.grant = grant;
    }

    @Override
    boolean begin(Session session) {
        id = grant.id;
        Failure failure = session.grants.surrender(grant);
        if (failure != null) {
            session.finish(this, null, failure);
        }
        return failure == null;
    }

    @Override
    Wire.Request.Builder request(long waitLeftMs) {
        return Wire.Request.newBuilder().setRelease(Wire.Release.getDefaultInstance());
    }

    @Override
    void receive(Session session, Wire.Reply reply) {
        if (reply.hasDone()) {
            session.finish(this, null, null);
        }
    }

    @Override
    boolean isRepeatable() {
        return false;
    }

    @Override
    String advice() {
        return "the hold was valid to its end, and the lock frees itself within a lease";
    }
}
