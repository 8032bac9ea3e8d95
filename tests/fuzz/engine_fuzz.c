/* An engine between fuzzed clients and fuzzed servers. The first byte picks the back end. Then:
 *   A, B  that client sends a frame with this body     R  the first sends raw bytes
 *   X, Y  that client closes                           x, y  it is dropped */
#include "stage.h"

#include <stdlib.h>

static const char *const urls[] = {
    "local://",
    "redis://a",
    "redis+sentinel://a,b,c/main",
    "redis://a?failover=unsafe",
    "redis://a?layout=plain",
    "redis://a?layout=table+redisson",
    "redlock://a,b,c",
};

static void discard(void *context, const void *bytes, size_t size)
{
}

static void end(dlock_session **session, enum dlock_session_end how)
{
    if (*session)
        served_close(*session, how);
    *session = NULL;
}

static void send_bytes(dlock_session **session, dlock_service *service, struct span bytes,
                       bool framed)
{
    struct buffer out = {0};
    if (!*session &&
        served_open(session, service, &(dlock_peer){.may_break = true}, discard, NULL, NULL))
        abort();
    if (framed && !(*session)->reader.greeted) {
        wire_put_greeting(&out);
        stage_frame(&out, (struct span){"\x1a\x04\x08\x01\x10\x01", 6}); /* Hello */
    }
    if (framed)
        stage_frame(&out, bytes);
    else
        buffer_append(&out, bytes.bytes, bytes.size);
    if (served_receive(*session, out.bytes, out.size, NULL))
        end(session, DLOCK_CLIENT_DROPPED);
    buffer_free(&out);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    struct io *io = stage_open();
    dlock_service *service = NULL;
    dlock_service_options options = {
        .backends =
            &(dlock_service_backend){"default", urls[data[0] % 16 % (sizeof urls / sizeof *urls)]},
        .backend_count = 1,
        .has_predecessor = data[0] & 0x80,
    };
    if (service_new(&service, io, &options, NULL))
        abort();

    dlock_session *sessions[2] = {NULL, NULL};
    struct span script = {(const char *)data + 1, size - 1};
    struct span rest;
    for (char action; stage_next(&script, &action, &rest); stage_play(io, action, rest)) {
        if (action == 'A' || action == 'B' || action == 'R')
            send_bytes(&sessions[action == 'B'], service, rest, action != 'R');
        else if (action == 'X' || action == 'Y')
            end(&sessions[action == 'Y'], DLOCK_CLIENT_CLOSED);
        else if (action == 'x' || action == 'y')
            end(&sessions[action == 'y'], DLOCK_CLIENT_DROPPED);
    }
    end(&sessions[0], DLOCK_CLIENT_CLOSED);
    end(&sessions[1], DLOCK_CLIENT_DROPPED);
    if (service->engine.requests != 0)
        abort();
    service_free(service);
    stage_close(io);
    return 0;
}
