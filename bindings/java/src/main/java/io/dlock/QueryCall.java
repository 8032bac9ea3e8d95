package io.dlock;

import io.dlock.internal.Wire;
import java.net.ProtocolException;
import java.util.List;
import java.util.function.Function;
import java.util.function.LongFunction;

/** A request with one answer and nothing to undo. */
final class QueryCall<T> extends Call<T> {
    private final LongFunction<Wire.Request.Builder> request;
    private final Wire.Reply.BodyCase answer;
    private final Function<Wire.Reply, T> reader;
    private final boolean repeatable;

    private QueryCall(long waitMs, LongFunction<Wire.Request.Builder> request,
            Wire.Reply.BodyCase answer, Function<Wire.Reply, T> reader, boolean repeatable) {
        super(waitMs);
        this.request = request;
        this.answer = answer;
        this.reader = reader;
        this.repeatable = repeatable;
    }

    static QueryCall<LockInfo> inspect(String backend, String name) {
        Wire.Inspect inspect = Fields.sized(Wire.Inspect.newBuilder()
                .setBackend(backend).setName(Fields.text("lock name", name)).build());
        return new QueryCall<>(0, left -> Wire.Request.newBuilder().setInspect(inspect),
                Wire.Reply.BodyCase.LISTING, reply -> Listings.only(reply.getListing()), true);
    }

    static QueryCall<Wire.Listing> page(String backend, String prefix, String cursor) {
        Wire.List list = Fields.sized(Wire.List.newBuilder().setBackend(backend)
                .setPrefix(Fields.text("prefix", prefix)).setCursor(cursor).build());
        return new QueryCall<>(0, left -> Wire.Request.newBuilder().setList(list),
                Wire.Reply.BodyCase.LISTING, Wire.Reply::getListing, true);
    }

    static QueryCall<Integer> revoke(String backend, String name, long token, String reason) {
        Wire.Revoke revoke = Fields.sized(Wire.Revoke.newBuilder().setBackend(backend)
                .setName(Fields.text("lock name", name)).setToken(token)
                .setReason(Fields.text("reason", reason)).build());
        return new QueryCall<>(0, left -> Wire.Request.newBuilder().setRevoke(revoke),
                Wire.Reply.BodyCase.DONE, reply -> reply.getDone().getCount(), false);
    }

    static QueryCall<Wire.Done> ready(long waitMs) {
        return new QueryCall<>(waitMs,
                left -> Wire.Request.newBuilder().setReady(Wire.Ready.newBuilder().setWaitMs(left)),
                Wire.Reply.BodyCase.DONE, Wire.Reply::getDone, true);
    }

    static QueryCall<Wire.Done> ping() {
        return new QueryCall<>(0,
                left -> Wire.Request.newBuilder().setPing(Wire.Ping.getDefaultInstance()),
                Wire.Reply.BodyCase.DONE, Wire.Reply::getDone, true);
    }

    static QueryCall<List<Finding>> diagnose(String backend) {
        Wire.Diagnose diagnose =
                Fields.sized(Wire.Diagnose.newBuilder().setBackend(backend).build());
        return new QueryCall<>(0, left -> Wire.Request.newBuilder().setDiagnose(diagnose),
                Wire.Reply.BodyCase.REPORT, reply -> Listings.findings(reply.getReport()), true);
    }

    @Override
    Wire.Request.Builder request(long waitLeftMs) {
        return request.apply(waitLeftMs);
    }

    @Override
    void receive(Session session, Wire.Reply reply) throws ProtocolException {
        if (reply.getBodyCase() == answer) {
            T result = reader.apply(reply);
            if (result == null) {
                throw new ProtocolException("it sent a listing with no lock");
            }
            session.finish(this, result, null);
        }
    }

    @Override
    boolean isRepeatable() {
        return repeatable;
    }
}
