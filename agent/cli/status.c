/* dlock status: gathers every page of locks, and shows each lock once, in order of name. */
#include "cli/lock_json.h"
#include "cli/lock_table.h"
#include "cli/output.h"
#include "cli/target.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sysexits.h>

enum { FLAG_JSON = FLAG_AFTER_TARGET, FLAG_OLDER_THAN };

static const struct flag flags[] = {
    {"json", FLAG_JSON, NULL, "print JSON"},
    {"older-than", FLAG_OLDER_THAN, "DURATION", "only locks with a hold at least this old"},
    TARGET_FLAGS,
    {0}};

struct page {
    dlock_report *report;
    struct page *earlier;
};

struct survey {
    const char *prefix;
    uint64_t older_than_ms;
    struct page *pages; /* They own the locks. */
    const dlock_lock **locks;
    size_t count, capacity;
    uint32_t grace_ms;
};

static bool old_enough(const dlock_lock *lock, uint64_t age_ms)
{
    for (const dlock_party *holder = lock->holders; holder; holder = holder->next) {
        if (holder->age_ms >= age_ms && !holder->released)
            return true;
    }
    return age_ms == 0;
}

static void add_page(struct survey *survey, dlock_report *report)
{
    struct page *page = allocated(malloc(sizeof *page));
    *page = (struct page){report, survey->pages};
    survey->pages = page;
    if (report->grace_ms > survey->grace_ms)
        survey->grace_ms = report->grace_ms;
    for (const dlock_lock *lock = report->locks; lock; lock = lock->next) {
        if (!old_enough(lock, survey->older_than_ms))
            continue;
        if (survey->count == survey->capacity) {
            survey->capacity = 2 * survey->capacity + 64;
            survey->locks =
                allocated(reallocarray(survey->locks, survey->capacity, sizeof *survey->locks));
        }
        survey->locks[survey->count++] = lock;
    }
}

static int by_name(const void *left, const void *right)
{
    return strcmp((*(const dlock_lock *const *)left)->name,
                  (*(const dlock_lock *const *)right)->name);
}

static void sort_and_drop_repeats(struct survey *survey)
{
    if (survey->count == 0)
        return;
    qsort(survey->locks, survey->count, sizeof *survey->locks, by_name);
    size_t kept = 1;
    for (size_t i = 1; i < survey->count; i++) {
        if (by_name(&survey->locks[i], &survey->locks[kept - 1]) != 0)
            survey->locks[kept++] = survey->locks[i];
    }
    survey->count = kept;
}

static int gather(struct survey *survey, const struct target *target, dlock_error *error)
{
    const char *cursor = NULL;
    do {
        dlock_report *report;
        int code = dlock_list(&report, target->client, target->backend,
                              survey->prefix ? survey->prefix : "", cursor, error);
        if (code)
            return code;
        add_page(survey, report);
        cursor = report->cursor;
    } while (cursor);
    sort_and_drop_repeats(survey);
    return DLOCK_OK;
}

static void survey_free(struct survey *survey)
{
    for (struct page *page = survey->pages, *earlier; page; page = earlier) {
        earlier = page->earlier;
        dlock_report_free(page->report);
        free(page);
    }
    free(survey->locks);
}

static void print_json(const struct survey *survey)
{
    printf("{\"grace_ms\": %" PRIu32 ", \"locks\": [", survey->grace_ms);
    for (size_t i = 0; i < survey->count; i++) {
        fputs(i ? ",\n  " : "\n  ", stdout);
        lock_json_print(survey->locks[i]);
    }
    puts(survey->count ? "\n]}" : "]}");
}

static void print_table(const struct survey *survey)
{
    char left[DURATION_SIZE];
    if (survey->grace_ms)
        printf("A grace period is running: nothing new is granted for another %s.\n",
               format_duration(left, survey->grace_ms));
    if (survey->count)
        lock_table_print(survey->locks, survey->count);
    else
        puts(survey->prefix || survey->older_than_ms ? "No locks match." : "No locks are in use.");
}

static int status(struct arguments *arguments)
{
    struct target target = {0};
    struct survey survey = {0};
    bool json = false;
    for (int key; (key = target_next_argument(&target, arguments)) != FLAG_END;) {
        if (key == FLAG_JSON)
            json = true;
        else if (key == FLAG_OLDER_THAN)
            survey.older_than_ms = arguments_duration_ms(arguments);
        else
            arguments_take_operand(arguments, &survey.prefix);
    }

    target_open(&target);
    dlock_error error;
    int code = gather(&survey, &target, &error);
    target_close(&target);
    if (code == DLOCK_OK)
        json ? print_json(&survey) : print_table(&survey);
    survey_free(&survey);
    return code ? fail(&error) : EX_OK;
}

const struct command status_command = {
    .name = "status",
    .summary = "Show who holds and awaits locks, on every host",
    .usage = "[--json] [--older-than DURATION] [PREFIX]",
    .flags = flags,
    .details = "With PREFIX, only the locks whose names start with it.\n",
    .run = status};
