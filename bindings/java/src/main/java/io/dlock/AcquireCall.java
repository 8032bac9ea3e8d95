package io.dlock;

import io.dlock.DlockException.Code;
import io.dlock.internal.Wire;
import java.net.ProtocolException;
import java.util.List;

/** An Acquire. Its caller gets a hold, or null if it expects BUSY. */
final class AcquireCall extends Call<Hold> {
    final List<String> names;
    final LockOptions options;
    private final Wire.Acquire acquire;
    private final boolean busyIsNull;

    AcquireCall(List<String> names, long waitMs, LockOptions options, boolean busyIsNull) {
        super(waitMs);
        this.names = names;
        this.options = options;
        this.busyIsNull = busyIsNull;
        Wire.Acquire.Builder builder = options.fields().toBuilder().setWaitMs(waitMs);
        for (String name : names) {
            builder.addNames(Fields.text("lock name", name));
        }
        acquire = Fields.sized(builder.build());
    }

    @Override
    Wire.Request.Builder request(long waitLeftMs) {
        return Wire.Request.newBuilder().setAcquire(
                waitLeftMs == waitMs ? acquire : acquire.toBuilder().setWaitMs(waitLeftMs).build());
    }

    @Override
    void receive(Session session, Wire.Reply reply) throws ProtocolException {
        if (!reply.hasGranted()) {
            return;
        }
        Wire.Granted granted = reply.getGranted();
        if (granted.getTokensCount() != names.size() || names.isEmpty()) {
            throw new ProtocolException("it sent a grant with the wrong number of tokens");
        }
        Grant grant = new Grant(id, names, acquire, granted);
        session.grants.add(grant);
        session.finish(this, new Hold(session, grant, names), null);
    }

    @Override
    boolean expects(Code code) {
        return busyIsNull && code == Code.BUSY;
    }

    @Override
    void discard(Hold unwanted) {
        unwanted.discard();
    }
}
