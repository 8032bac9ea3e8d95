/* The commands that open a connection, and what their replies mean. */
#ifndef DLOCK_BACKENDS_REDIS_LOGIN_H
#define DLOCK_BACKENDS_REDIS_LOGIN_H

#include "backends/redis/conn.h"

enum login_step { LOGIN_AUTH, LOGIN_SELECT, LOGIN_HELLO };

/* Builds the step's command, or leaves `command` empty if this address does not need the step. */
int login_ask(const struct redis_site *site, enum redis_purpose purpose, enum login_step step,
              struct redis_command *command, dlock_error *error);

/* Whether the reply lets the connection go on. */
int login_judge(enum redis_purpose purpose, enum login_step step, const redisReply *reply,
                const char *server, dlock_error *error);

struct redis_hello login_read_hello(const redisReply *reply);

#endif
