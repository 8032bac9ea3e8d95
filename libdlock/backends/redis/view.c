#include "backends/redis/view.h"

#include <string.h>

struct range {
    uint32_t first, last, owner;
};

static size_t owner_count(const struct view *view)
{
    return view->owners.size / sizeof(struct owner);
}

static void add_range(struct view *view, uint64_t first, uint64_t last)
{
    struct range range = {(uint32_t)first, (uint32_t)last, (uint32_t)owner_count(view)};
    buffer_append(&view->ranges, &range, sizeof range);
}

static bool set_address(struct owner *owner, struct span host, uint64_t port)
{
    text_copy_valid(owner->host, sizeof owner->host, host);
    owner->port = (uint16_t)port;
    return host.size > 0 && port > 0 && port <= UINT16_MAX;
}

bool owner_read_address(struct owner *owner, struct span text, const char *same_host)
{
    const char *colon = text.size ? memrchr(text.bytes, ':', text.size) : NULL;
    if (!colon)
        return false;
    struct span host = {text.bytes, (size_t)(colon - text.bytes)};
    struct span port = {colon + 1, text.size - host.size - 1};
    return set_address(owner, host.size ? host : span_of(same_host), span_number(port));
}

bool view_read_sentinel(struct view *view, const redisReply *reply)
{
    struct owner owner = {.epoch = redis_number(redis_field(reply, "config-epoch"))};
    if (!set_address(&owner, redis_span(redis_field(reply, "ip")),
                     redis_number(redis_field(reply, "port"))))
        return false;
    add_range(view, 0, REDIS_SLOTS - 1);
    buffer_append(&view->owners, &owner, sizeof owner);
    view->voters = 1 + redis_number(redis_field(reply, "num-other-sentinels"));
    /* One that was reset, or lost its file, has forgotten the others but not its quorum. */
    view->votes = view->voters >= redis_number(redis_field(reply, "quorum"));
    return !view->owners.failed && !view->ranges.failed;
}

static bool has_flag(struct span flags, const char *flag)
{
    while (flags.size)
        if (span_is(span_cut(&flags, ','), flag))
            return true;
    return false;
}

/* id ip:port@bus[,hostname] flags primary ping pong epoch link slots... */
static void read_cluster_line(struct view *view, struct span line,
                              const struct io_endpoint *speaker)
{
    enum { ID, ADDRESS, FLAGS, EPOCH = 6, FIELDS = 8 };
    struct span fields[FIELDS];
    for (size_t i = 0; i < FIELDS; i++)
        fields[i] = span_cut(&line, ' ');
    struct owner owner = {.epoch = span_number(fields[EPOCH]),
                          .is_speaker = has_flag(fields[FLAGS], "myself")};
    if (owner.is_speaker)
        text_copy_valid(view->speaker, sizeof view->speaker, fields[ID]);
    if (!has_flag(fields[FLAGS], "master") || line.size == 0 || line.bytes[0] == '[')
        return;
    view->voters++;
    view->votes |= owner.is_speaker;

    struct span address = span_cut(&fields[ADDRESS], ',');
    struct span hostname = span_cut(&fields[ADDRESS], ',');
    if (!owner_read_address(&owner, span_cut(&address, '@'), owner.is_speaker ? speaker->host : ""))
        return;
    if (speaker->tls && hostname.size) /* Certificates are made out to names. */
        set_address(&owner, hostname, owner.port);
    while (line.size && line.bytes[0] != '[') {
        struct span last = span_cut(&line, ' ');
        struct span first = span_cut(&last, '-');
        add_range(view, span_number(first), span_number(last.size ? last : first));
    }
    buffer_append(&view->owners, &owner, sizeof owner);
}

bool view_read_cluster(struct view *view, struct span text, const struct io_endpoint *speaker)
{
    while (text.size)
        read_cluster_line(view, span_cut(&text, '\n'), speaker);
    return view->speaker[0] && !view->owners.failed && !view->ranges.failed;
}

const struct owner *view_owner_at(const struct view *view, size_t index)
{
    return index < owner_count(view) ? (const struct owner *)view->owners.bytes + index : NULL;
}

const struct owner *view_owner_of(const struct view *view, unsigned slot)
{
    const struct range *ranges = (const struct range *)view->ranges.bytes;
    for (size_t i = 0; i < view->ranges.size / sizeof *ranges; i++)
        if (ranges[i].first <= slot && slot <= ranges[i].last)
            return view_owner_at(view, ranges[i].owner);
    return NULL;
}

bool owner_equal(const struct owner *a, const struct owner *b)
{
    return a->port == b->port && a->epoch == b->epoch && strcmp(a->host, b->host) == 0;
}

bool view_equal(const struct view *a, const struct view *b)
{
    if (a->owners.size != b->owners.size || a->ranges.size != b->ranges.size)
        return false;
    for (size_t i = 0; i < owner_count(a); i++)
        if (!owner_equal(view_owner_at(a, i), view_owner_at(b, i)))
            return false;
    return a->ranges.size == 0 || memcmp(a->ranges.bytes, b->ranges.bytes, a->ranges.size) == 0;
}

void view_free(struct view *view)
{
    buffer_free(&view->owners);
    buffer_free(&view->ranges);
    *view = (struct view){0};
}
