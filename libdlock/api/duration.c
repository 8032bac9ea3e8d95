#include "core/bounds.h"
#include "core/error.h"
#include "core/text.h"

#include <string.h>
#include <strings.h>

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* Fractions are kept to a billionth, which is finer than a millisecond of any unit. */
#define BILLION UINT64_C(1000000000)

static uint64_t unit_ms(const char *word, size_t size)
{
    static const struct {
        const char *spellings[5];
        uint64_t ms;
    } units[] = {
        {{"ms", "msec", "millisecond", "milliseconds"}, 1},
        {{"s", "sec", "secs", "second", "seconds"}, 1000},
        {{"m", "min", "mins", "minute", "minutes"}, 60000},
        {{"h", "hr", "hrs", "hour", "hours"}, 3600000},
        {{"d", "day", "days"}, 86400000},
    };
    for (size_t i = 0; i < sizeof units / sizeof units[0]; i++)
        for (size_t j = 0; j < 5 && units[i].spellings[j]; j++)
            if (strlen(units[i].spellings[j]) == size &&
                strncasecmp(units[i].spellings[j], word, size) == 0)
                return units[i].ms;
    return 0;
}

/* strtod would depend on the locale, and take "inf" and "0x10". `whole` stops growing once it is
 * too large, and a fraction too small to keep still counts as something. */
static bool read_number(const char **text, uint64_t *whole, uint64_t *billionths)
{
    const char *at = *text;
    size_t digits = 0;
    for (*whole = 0; *at >= '0' && *at <= '9'; at++, digits++)
        *whole = earlier(*whole * 10 + (uint64_t)(*at - '0'), DURATION_MS_MAX + 1);
    *billionths = 0;
    if (*at == '.') {
        uint64_t scale = BILLION / 10;
        for (at++; *at >= '0' && *at <= '9'; at++, digits++, scale /= 10)
            *billionths += scale ? scale * (uint64_t)(*at - '0') : *at != '0' && !*billionths;
    }
    *text = at;
    return digits > 0;
}

int dlock_duration_parse(uint64_t *ms, const char *text, dlock_error *error)
{
    text = text ? text + strspn(text, SPACES) : "";
    const char *at = text;
    uint64_t total = 0;
    do {
        uint64_t whole;
        uint64_t billionths;
        bool first = at == text;
        bool has_number = read_number(&at, &whole, &billionths);
        at += strspn(at, SPACES);
        size_t size = strspn(at, LETTERS);
        uint64_t unit = size ? unit_ms(at, size) : first && !*at ? 1000 : 0;
        if (!has_number || !unit)
            return error_set(error, DLOCK_INVALID,
                             "'%.40s' is %s: write 250ms, 10s, 1m30s, 2h or a number of seconds",
                             text, *text == '-' ? "negative" : "not a duration");
        total += earlier(whole, DURATION_MS_MAX / unit + 1) * unit +
                 (billionths * unit + BILLION - 1) / BILLION;
        if (total > DURATION_MS_MAX)
            return error_set(error, DLOCK_INVALID, "'%.40s' is too long: give at most ten years",
                             text);
        at += size + strspn(at + size, SPACES);
    } while (*at);
    *ms = total;
    return DLOCK_OK;
}
