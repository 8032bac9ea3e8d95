#include "core/caller.h"

#include "core/backend.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum field { VERSION, TURN, QUEUED, HOST, PID, COMMAND, NOTE, FIELD_COUNT };
enum { NUMBER_SIZE = 11, CALLER_SIZE_MAX = CALLER_HOST_MAX + NUMBER_SIZE + CALLER_COMMAND_MAX + 2 };

static_assert(2 + 2 * NUMBER_SIZE + CALLER_SIZE_MAX + NOTE_SIZE_MAX < ENTRY_INFO_MAX, "info fits");

/* Returns the place after the number's terminator. */
static char *put_number(char *out, uint32_t number)
{
    return out + snprintf(out, NUMBER_SIZE, "%u", number) + 1;
}

struct caller *caller_new(struct span host, uint32_t pid, struct span command)
{
    struct caller *caller = malloc(sizeof *caller + CALLER_SIZE_MAX);
    if (!caller)
        return NULL;
    char *out = caller->host + text_copy_valid(caller->host, CALLER_HOST_MAX + 1, host) + 1;
    caller->pid = out;
    out = put_number(out, pid);
    caller->command = out;
    out += text_copy_valid(out, CALLER_COMMAND_MAX + 1, command) + 1;
    caller->size = (size_t)(out - caller->host);
    caller->references = 1;
    return caller;
}

struct caller *caller_share(struct caller *caller)
{
    caller->references++;
    return caller;
}

void caller_drop(struct caller *caller)
{
    if (caller && --caller->references == 0)
        free(caller);
}

size_t caller_encode(char *info, const struct caller *caller, unsigned turn, size_t queued,
                     const char *note)
{
    char *out = mempcpy(info, "1", 2);
    out = put_number(put_number(out, turn), (uint32_t)queued);
    out = mempcpy(out, caller->host, caller->size);
    return (size_t)((note ? stpcpy(out, note) : out) - info);
}

static uint32_t number_in(struct span field)
{
    char digits[NUMBER_SIZE];
    text_copy_valid(digits, sizeof digits, field);
    return (uint32_t)strtoul(digits, NULL, 10);
}

static bool split(struct span fields[FIELD_COUNT], struct span info)
{
    for (size_t i = 0; i < NOTE; i++) {
        const char *end = info.size ? memchr(info.bytes, '\0', info.size) : NULL;
        if (!end)
            return false;
        fields[i] = (struct span){info.bytes, (size_t)(end - info.bytes)};
        info = (struct span){end + 1, info.size - fields[i].size - 1};
    }
    fields[NOTE] = info;
    return number_in(fields[VERSION]) == 1;
}

unsigned caller_decode(dlock_party *party, struct report *report, struct span info)
{
    struct span fields[FIELD_COUNT];
    info.size = earlier(info.size, ENTRY_INFO_MAX);
    if (!split(fields, info)) {
        party->host = party->note = "";
        party->command = report_text(report, info);
        return 0;
    }
    party->host = report_text(report, fields[HOST]);
    party->command = report_text(report, fields[COMMAND]);
    party->note = report_text(report, fields[NOTE]);
    party->pid = number_in(fields[PID]);
    party->queued = number_in(fields[QUEUED]);
    return number_in(fields[TURN]) % (1U << TURN_BITS);
}
