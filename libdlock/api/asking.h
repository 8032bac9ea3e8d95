/* A call that asks the engine a question, and sleeps until its answer. */
#ifndef DLOCK_API_ASKING_H
#define DLOCK_API_ASKING_H

#include "api/client.h"

struct asking {
    struct call call;
    dlock_client *client;
    Dlock__V1__Request__BodyCase kind;
    void *body;
    uint64_t since;
    int64_t wait_ms;
    struct list sleepers;

    /* Set for a question that keeps being answered. False if memory ran out. */
    bool (*take_answer)(struct asking *asking, const Dlock__V1__Reply *reply);

    bool answered;
    dlock_error failure;
    dlock_report *report; /* Not yet given to the caller. */
    uint32_t count;
};

/* Within a turn: sends the request and sleeps until its first answer. */
int asking_ask(struct asking *asking, dlock_client *client, dlock_error *error);

/* A message has no NULL strings. */
static inline char *or_empty(const char *text)
{
    return (char *)span_of(text).bytes;
}

#endif
