/* The runner's commands. Holds and watches live until the next `open`. */
#include "runner.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

struct thing {
    char *name;
    dlock_hold *hold;
    dlock_watch *watch;
    int64_t sleep_ms;
    struct thing *next;
};

struct command {
    char **words; /* Those after the verb. */
    struct thing *thing;
    FILE *answer;
    dlock_error *error;
};

static _Atomic(dlock_client *) client;
static struct thing *things;
static pthread_mutex_t things_mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_int sleeping_callbacks;

static int64_t number(const char *word)
{
    return strtoll(word, NULL, 10);
}

static void sleep_us(int64_t us)
{
    nanosleep(&(struct timespec){us / 1000000, us % 1000000 * 1000}, NULL);
}

static int fail(const struct command *command, const char *message)
{
    snprintf(command->error->message, sizeof command->error->message, "%s", message);
    return RUNNER_ERROR;
}

static struct thing *thing_named(const char *name)
{
    pthread_mutex_lock(&things_mutex);
    struct thing *thing = things;
    while (thing && strcmp(thing->name, name) != 0)
        thing = thing->next;
    if (!thing) {
        thing = must(calloc(1, sizeof *thing));
        thing->name = must(strdup(name));
        thing->next = things;
        things = thing;
    }
    pthread_mutex_unlock(&things_mutex);
    return thing;
}

bool tidy_up(void)
{
    if (sleeping_callbacks)
        return false;
    dlock_client *old = atomic_exchange(&client, NULL);
    if (old)
        dlock_close(old);
    pthread_mutex_lock(&things_mutex);
    while (things) {
        struct thing *thing = things;
        things = thing->next;
        if (thing->hold)
            dlock_hold_free(thing->hold);
        if (thing->watch)
            dlock_watch_free(thing->watch);
        free(thing->name);
        free(thing);
    }
    pthread_mutex_unlock(&things_mutex);
    return true;
}

static int do_open(const struct command *command)
{
    while (!tidy_up())
        sleep_us(1000);
    dlock_client *opened = NULL;
    int code = dlock_open(&opened, command->words[0], NULL, command->error);
    client = opened;
    return code;
}

static int do_close(const struct command *command)
{
    dlock_shutdown(client);
    return 0;
}

struct request {
    dlock_options options;
    const char **names;
    size_t count;
    int64_t cancel_after_us;
};

static void set_option(struct request *request, const char *key, const char *value)
{
    dlock_options *options = &request->options;
    if (strcmp(key, "name") == 0)
        request->names[request->count++] = value;
    else if (strcmp(key, "wait") == 0)
        options->wait_ms = number(value);
    else if (strcmp(key, "backend") == 0)
        options->backend = value;
    else if (strcmp(key, "note") == 0)
        options->note = value;
    else if (strcmp(key, "permits") == 0)
        options->permits = (uint32_t)number(value);
    else if (strcmp(key, "min_hold") == 0)
        options->min_hold_ms = (uint64_t)number(value);
    else if (strcmp(key, "max_hold") == 0)
        options->max_hold_ms = (uint64_t)number(value);
    else if (strcmp(key, "cancel_after") == 0)
        request->cancel_after_us = number(value);
    else if (strcmp(key, "shared") == 0)
        options->flags |= DLOCK_SHARED;
    else if (strcmp(key, "fair") == 0)
        options->flags |= DLOCK_FAIR;
    else if (strcmp(key, "reentrant") == 0)
        options->flags = (options->flags | DLOCK_REENTRANT) & ~(uint32_t)DLOCK_DETACHED;
    else if (strcmp(key, "scoped") == 0)
        options->flags &= ~(uint32_t)DLOCK_DETACHED;
}

static int acquire(dlock_hold **hold, const struct request *request, dlock_error *error)
{
    const dlock_options *options = &request->options;
    if (request->cancel_after_us < 0)
        return dlock_acquire_all(hold, client, request->names, request->count, options, error);
    int code = dlock_acquire_async(hold, client, request->names, request->count, options, NULL,
                                   NULL, error);
    if (code)
        return code;
    sleep_us(request->cancel_after_us);
    dlock_cancel(*hold);
    return dlock_hold_wait(*hold, error);
}

static int do_acquire(const struct command *command)
{
    size_t words = 1;
    while (command->words[words])
        words++;
    struct request request = {DLOCK_OPTIONS_INIT, must(calloc(words, sizeof(char *))), 0, -1};
    request.options.flags = DLOCK_DETACHED;
    for (size_t i = 1; i < words; i++) {
        char *value = command->words[i];
        const char *key = strsep(&value, "=");
        set_option(&request, key, value ? value : "");
    }
    int code = acquire(&command->thing->hold, &request, command->error);
    for (size_t i = 0; code == 0 && i < request.count; i++)
        fprintf(command->answer, " %" PRIu64, dlock_hold_token_at(command->thing->hold, i));
    free(request.names);
    return code;
}

static int do_release(const struct command *command)
{
    if (command->words[1])
        return dlock_release_unconfirmed(command->thing->hold, command->error);
    return dlock_release(command->thing->hold, command->error);
}

static int do_valid(const struct command *command)
{
    fprintf(command->answer, " %d", dlock_hold_valid(command->thing->hold));
    return 0;
}

static int do_wait_lost(const struct command *command)
{
    bool lost = dlock_hold_wait_lost(command->thing->hold, number(command->words[1]), NULL);
    fprintf(command->answer, " %d", lost);
    return 0;
}

static void on_lost(void *context, dlock_hold *hold, const dlock_error *outcome)
{
    const struct thing *thing = context;
    bool sleeps = thing->sleep_ms > 0;
    sleeping_callbacks += sleeps;
    printf("* lost %s\n", thing->name);
    sleep_us(thing->sleep_ms * 1000);
    sleeping_callbacks -= sleeps;
}

static int do_on_lost(const struct command *command)
{
    command->thing->sleep_ms = number(command->words[1]);
    dlock_hold_on_lost(command->thing->hold, on_lost, command->thing);
    return 0;
}

static int describe(FILE *answer, dlock_report *report)
{
    const dlock_lock *lock = report->locks;
    fprintf(answer, " %" PRIu64 " %" PRIu64, lock->holder_count, lock->waiter_count);
    for (const dlock_party *holder = lock->holders; holder; holder = holder->next) {
        fprintf(answer, " %" PRIu64 " %" PRIu32, holder->token, holder->pid);
        put_word(answer, holder->note);
    }
    dlock_report_free(report);
    return 0;
}

static int do_inspect(const struct command *command)
{
    dlock_report *report = NULL;
    int code = dlock_inspect(&report, client, NULL, command->words[0], command->error);
    return code ? code : describe(command->answer, report);
}

static int do_list(const struct command *command)
{
    char *cursor = NULL;
    do {
        dlock_report *page = NULL;
        int code = dlock_list(&page, client, NULL, command->words[0], cursor, command->error);
        free(cursor);
        if (code)
            return code;
        for (const dlock_lock *lock = page->locks; lock; lock = lock->next)
            put_word(command->answer, lock->name);
        cursor = page->cursor ? must(strdup(page->cursor)) : NULL;
        dlock_report_free(page);
    } while (cursor);
    return 0;
}

static int do_break(const struct command *command)
{
    uint32_t broken = 0;
    int code = dlock_break(&broken, client, NULL, command->words[0], 0, "", command->error);
    if (code == 0)
        fprintf(command->answer, " %" PRIu32, broken);
    return code;
}

static int do_watch(const struct command *command)
{
    return dlock_watch_open(&command->thing->watch, client, NULL, command->words[1],
                            command->error);
}

static int do_next(const struct command *command)
{
    dlock_report *report = NULL;
    int code = dlock_watch_next(&report, command->thing->watch, DLOCK_WAIT_FOREVER, command->error);
    return code ? code : describe(command->answer, report);
}

static int count_once(const struct command *command, uint64_t token)
{
    FILE *file = fopen(command->words[1], "r+e");
    if (!file)
        return fail(command, "cannot open the counter");
    char text[64] = "";
    char *rest = fgets(text, sizeof text, file);
    uint64_t count = strtoull(text, &rest, 10);
    bool rising = token > strtoull(rest, NULL, 10);
    if (rising && fseek(file, 0, SEEK_SET) == 0)
        fprintf(file, "%" PRIu64 " %" PRIu64, count + 1, token);
    fclose(file);
    return rising ? 0 : fail(command, "the token did not rise");
}

static int do_count(const struct command *command)
{
    int code = 0;
    for (int64_t left = number(command->words[2]); left > 0 && code == 0; left--) {
        dlock_hold *hold = NULL;
        code = dlock_acquire(&hold, client, command->words[0], NULL, command->error);
        if (code)
            break;
        code = count_once(command, dlock_hold_token(hold));
        if (code == 0)
            code = dlock_release(hold, command->error);
        dlock_hold_free(hold);
    }
    return code;
}

static const struct {
    const char *name;
    int (*perform)(const struct command *command);
    bool names_a_thing;
} verbs[] = {
    {"open", do_open, false},      {"close", do_close, false},
    {"acquire", do_acquire, true}, {"release", do_release, true},
    {"valid", do_valid, true},     {"wait_lost", do_wait_lost, true},
    {"on_lost", do_on_lost, true}, {"inspect", do_inspect, false},
    {"list", do_list, false},      {"break", do_break, false},
    {"watch", do_watch, true},     {"next", do_next, true},
    {"count", do_count, false},
};

int perform(char **words, FILE *answer, dlock_error *error)
{
    struct command command = {words + 1, NULL, answer, error};
    for (size_t i = 0; i < sizeof verbs / sizeof *verbs; i++) {
        if (strcmp(words[0], verbs[i].name) != 0)
            continue;
        if (verbs[i].names_a_thing)
            command.thing = thing_named(words[1]);
        return verbs[i].perform(&command);
    }
    return fail(&command, "unknown verb");
}
