/* dlock watch: a line whenever a lock's holders change. */
#include "cli/lock_json.h"
#include "cli/lock_table.h"
#include "cli/output.h"
#include "cli/target.h"
#include "dlock_private.h"

#include <inttypes.h>
#include <stdio.h>
#include <sysexits.h>
#include <time.h>

enum { FLAG_JSON = FLAG_AFTER_TARGET };

static const struct flag flags[] = {
    {"json", FLAG_JSON, NULL, "print a JSON object on each line"}, TARGET_FLAGS, {0}};

static void print_holders(const dlock_lock *lock)
{
    char date[32], name[4096];
    struct tm fields;
    strftime(date, sizeof date, "%FT%TZ", gmtime_r(&(time_t){time(NULL)}, &fields));
    printf("%s %s: %s", date, dlock_text_printable(name, sizeof name, lock->name),
           lock->holders ? "" : "free");
    uint64_t shown = 0;
    for (const dlock_party *holder = lock->holders; holder; holder = holder->next) {
        if (shown++)
            fputs("; ", stdout);
        party_print(holder);
    }
    if (shown < lock->holder_count)
        printf("; and %" PRIu64 " more", lock->holder_count - shown);
}

/* Returns only on a failure: of the watch, or with DLOCK_OK of stdout. */
static int follow(dlock_watch *watch, bool json, dlock_error *error)
{
    do {
        dlock_report *report;
        int code = dlock_watch_next(&report, watch, DLOCK_WAIT_FOREVER, error);
        if (code)
            return code;
        json ? lock_json_print(report->locks) : print_holders(report->locks);
        putchar('\n');
        dlock_report_free(report);
    } while (fflush(stdout) == 0);
    return DLOCK_OK;
}

static int watch(struct arguments *arguments)
{
    struct target target = {0};
    const char *name = NULL;
    bool json = false;
    for (int key; (key = target_next_argument(&target, arguments)) != FLAG_END;) {
        if (key == FLAG_JSON)
            json = true;
        else
            arguments_take_operand(arguments, &name);
    }
    if (!name)
        usage_error(arguments, "name the lock to watch");

    target_open(&target);
    dlock_watch *subscription;
    dlock_error error;
    int code = dlock_watch_open(&subscription, target.client, target.backend, name, &error);
    if (code == DLOCK_OK) {
        code = follow(subscription, json, &error);
        dlock_watch_free(subscription);
    }
    target_close(&target);
    return code ? fail(&error) : EX_OK;
}

const struct command watch_command = {
    .name = "watch",
    .summary = "Follow the holders of a lock",
    .usage = "[--json] NAME",
    .flags = flags,
    .details = "Prints the lock's state, and again whenever its holders change, until\n"
               "interrupted. Changes in quick succession may be shown as one.\n",
    .run = watch};
