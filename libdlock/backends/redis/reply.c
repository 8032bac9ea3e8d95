#include "backends/redis/reply.h"

#include <string.h>

size_t redis_count(const redisReply *reply)
{
    return reply && reply->type == REDIS_REPLY_ARRAY ? reply->elements : 0;
}

const redisReply *redis_at(const redisReply *reply, size_t index)
{
    return index < redis_count(reply) ? reply->element[index] : NULL;
}

const redisReply *redis_field(const redisReply *reply, const char *name)
{
    for (size_t i = 0; i < redis_count(reply); i += 2)
        if (span_is(redis_span(redis_at(reply, i)), name))
            return redis_at(reply, i + 1);
    return NULL;
}

struct span redis_span(const redisReply *reply)
{
    bool text = reply && (reply->type == REDIS_REPLY_STRING || reply->type == REDIS_REPLY_STATUS ||
                          reply->type == REDIS_REPLY_ERROR);
    return text ? (struct span){reply->str, reply->len} : (struct span){"", 0};
}

const char *redis_text(const redisReply *reply)
{
    return redis_span(reply).bytes;
}

uint64_t redis_number(const redisReply *reply)
{
    if (reply && reply->type == REDIS_REPLY_INTEGER)
        return reply->integer > 0 ? (uint64_t)reply->integer : 0;
    return span_number(redis_span(reply));
}

bool redis_error_is(const redisReply *reply, const char *word)
{
    struct span text = redis_span(reply);
    return redis_failed(reply) && span_is(span_cut(&text, ' '), word);
}

struct span redis_info(const redisReply *info, const char *name)
{
    for (struct span lines = redis_span(info); lines.size;) {
        struct span line = span_cut(&lines, '\n');
        if (span_is(span_cut(&line, ':'), name))
            return span_cut(&line, '\r');
    }
    return span_of("");
}

/* An error inside a script is wrapped in other words, so these are looked for anywhere. */
static const struct {
    const char *sign;
    int code;
    const char *meaning;
} known_errors[] = {
    {"NOAUTH", DLOCK_DENIED, "wants a password: put it in the URL, or use password_file="},
    {"WRONGPASS", DLOCK_DENIED, "refused the user name or password: correct them"},
    {"NOPERM", DLOCK_DENIED, "denies this user a right that dlock needs: add it with ACL SETUSER"},
    {"user executing the script", DLOCK_DENIED,
     "denies this user a right that dlock needs: add it with ACL SETUSER"},
    {"ACL failure", DLOCK_DENIED,
     "denies this user a right that dlock needs: add it with ACL SETUSER"},
    {"protected mode", DLOCK_DENIED, "takes no outside connections until it is given a password"},
    {"OOM ", DLOCK_LIMIT, "is out of memory: free some, or raise maxmemory"},
    {"WRONGTYPE", DLOCK_INVALID,
     "has other data at dlock's key: choose another name or namespace="},
    {"DB index", DLOCK_INVALID, "has no such database: correct the number in the URL"},
    {"SELECT is not allowed", DLOCK_INVALID,
     "is part of a Cluster, which has only database 0: take the number out of the URL"},
    {"READONLY", DLOCK_UNAVAILABLE, "is a replica: give the primary's address"},
    {"LOADING", DLOCK_UNAVAILABLE, "is still loading its data"},
    {"BUSY ", DLOCK_UNAVAILABLE, "is busy with a long script"},
    {"CLUSTERDOWN", DLOCK_UNAVAILABLE, "says that its Cluster is down"},
    {"MISCONF", DLOCK_UNAVAILABLE, "takes no writes because it cannot save: look at its disk"},
    {"NOREPLICAS", DLOCK_UNAVAILABLE, "takes no writes until more replicas are connected"},
};

int redis_explain(const redisReply *reply, const char *server, dlock_error *error)
{
    const char *text = redis_text(reply);
    for (size_t i = 0; i < sizeof known_errors / sizeof known_errors[0]; i++)
        if (strstr(text, known_errors[i].sign))
            return error_set(error, known_errors[i].code, "Redis at %s %s (%.160s)", server,
                             known_errors[i].meaning, text);
    if (!redis_failed(reply))
        return error_set(error, DLOCK_UNAVAILABLE,
                         "Redis at %s gave an answer that dlock does not understand", server);
    return error_set(error, DLOCK_UNAVAILABLE, "Redis at %s answered: %.300s", server, text);
}

struct span span_cut(struct span *text, char separator)
{
    struct span before = *text;
    const char *found = before.size ? memchr(before.bytes, separator, before.size) : NULL;
    if (found) {
        before.size = (size_t)(found - before.bytes);
        *text = (struct span){found + 1, text->size - before.size - 1};
    } else if (before.size) {
        *text = (struct span){before.bytes + before.size, 0};
    }
    return before;
}

bool span_is(struct span text, const char *word)
{
    return text.size == strlen(word) && (!text.size || memcmp(text.bytes, word, text.size) == 0);
}

uint64_t span_number(struct span text)
{
    uint64_t number = 0;
    for (size_t i = 0; i < text.size && text.bytes[i] >= '0' && text.bytes[i] <= '9'; i++) {
        if (i == 18)
            return 0;
        number = number * 10 + (uint64_t)(text.bytes[i] - '0');
    }
    return number;
}
