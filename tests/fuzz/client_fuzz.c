/* The C client against a fuzzed agent:
 *   F  the agent sends a frame with this body     L  the user locks     U  the user ends the oldest
 */
#include "api/tenure.h"
#include "api/wire_report.h"
#include "stage.h"

enum { TENURES = 16 };

static void ignore(struct tenure *tenure, const dlock_error *outcome)
{
}

static void let_go(struct tenure *tenure, bool confirmed)
{
    if (tenure->state == TENURE_WAITING)
        tenure_cancel(tenure);
    tenure_release(tenure, confirmed);
    tenure_drop(tenure);
}

static void send_frame(struct channel *channel, struct span body)
{
    struct buffer out = {0};
    if (!channel->reader.greeted)
        wire_put_greeting(&out);
    stage_frame(&out, body);
    stage_play(channel->io, '0', (struct span){out.bytes, out.size});
    buffer_free(&out);

    Dlock__V1__Reply *reply =
        dlock__v1__reply__unpack(NULL, body.size, (const uint8_t *)body.bytes);
    if (reply && (reply->body_case == DLOCK__V1__REPLY__BODY_LISTING ||
                  reply->body_case == DLOCK__V1__REPLY__BODY_REPORT))
        dlock_report_free(report_of_reply(reply));
    dlock__v1__reply__free_unpacked(reply, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct tenure_events events = {ignore, ignore, ignore};
    struct order order = {.names = &(struct span){"a", 1}, .name_count = 1, .note = span_of(NULL)};
    struct io *io = stage_open();
    struct channel channel;
    channel_init(&channel, io, "/agent", NULL);

    struct tenure *tenures[TENURES];
    size_t started = 0;
    size_t ended = 0;
    struct span script = {(const char *)data, size};
    struct span rest;
    for (char action; stage_next(&script, &action, &rest); stage_play(io, action, rest)) {
        order.wait_ms = (int64_t)rest.size - 1;
        if (action == 'F')
            send_frame(&channel, rest);
        else if (action == 'L' && started < TENURES)
            started += tenure_start(&tenures[started], &channel, &order, &events, NULL, NULL) == 0;
        else if (action == 'U' && ended < started)
            let_go(tenures[ended++], rest.size > 0);
    }
    channel_close(&channel);
    while (ended < started)
        let_go(tenures[ended++], false);
    stage_close(io);
    return 0;
}
