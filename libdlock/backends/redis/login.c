#include "backends/redis/login.h"

#include <string.h>

static int ask_auth(const struct credentials *credentials, struct io *io,
                    struct redis_command *command, dlock_error *error)
{
    char password[PASSWORD_SIZE_MAX];
    int code = credentials_password(credentials, io, password, error);
    bool has_user = credentials->user && credentials->user[0];
    if (code == DLOCK_OK && (password[0] || has_user)) {
        redis_add_text(command, "AUTH");
        if (has_user)
            redis_add_text(command, credentials->user);
        redis_add_text(command, password);
    }
    explicit_bzero(password, sizeof password);
    return code;
}

int login_ask(const struct redis_site *site, enum redis_purpose purpose, enum login_step step,
              struct redis_command *command, dlock_error *error)
{
    const struct address *address = site->address;
    if (step == LOGIN_AUTH)
        return ask_auth(purpose == REDIS_FOR_VOTES ? &address->sentinel : &address->server,
                        site->io, command, error);
    if (step == LOGIN_HELLO) {
        redis_add_text(command, "HELLO");
        redis_add_text(command, "2");
    } else if (purpose == REDIS_FOR_DATA && address->database) {
        redis_add_text(command, "SELECT");
        redis_add_number(command, address->database);
    }
    return DLOCK_OK;
}

int login_judge(enum redis_purpose purpose, enum login_step step, const redisReply *reply,
                const char *server, dlock_error *error)
{
    if (!redis_failed(reply))
        return DLOCK_OK;
    const char *text = redis_text(reply);
    bool unknown = strstr(text, "unknown command") || strstr(text, "nsupported");
    if (step == LOGIN_HELLO && unknown)
        return DLOCK_OK; /* A proxy in front of Redis. */

    /* The error for an unknown command quotes its arguments, and so the password. */
    if (step == LOGIN_AUTH && (unknown || strstr(text, "without any password configured")))
        return error_set(error, DLOCK_DENIED, "%s at %s takes no password: leave it out of the URL",
                         purpose == REDIS_FOR_VOTES ? "the sentinel" : "Redis", server);
    if (purpose == REDIS_FOR_VOTES &&
        (redis_error_is(reply, "NOAUTH") || redis_error_is(reply, "WRONGPASS")))
        return error_set(error, DLOCK_DENIED,
                         "the sentinel at %s %s: set sentinel_password= or sentinel_password_file=",
                         server, step == LOGIN_AUTH ? "refused the password" : "wants a password");
    if (redis_error_is(reply, "NOAUTH"))
        return error_set(
            error, DLOCK_DENIED,
            "Redis at %s wants a password: put it in the URL, or use password_file=", server);
    return redis_explain(reply, server, error);
}

struct redis_hello login_read_hello(const redisReply *reply)
{
    struct span mode = redis_span(redis_field(reply, "mode"));
    struct redis_hello hello = {
        .cluster = span_is(mode, "cluster"),
        .sentinel = span_is(mode, "sentinel"),
        .replica = span_is(redis_span(redis_field(reply, "role")), "replica"),
    };
    text_copy_valid(hello.product, sizeof hello.product, redis_span(redis_field(reply, "server")));
    text_copy_valid(hello.version, sizeof hello.version, redis_span(redis_field(reply, "version")));
    return hello;
}
