#include "cli/output.h"

#include "dlock_private.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sysexits.h>

void complain(const char *format, ...)
{
    char text[4096];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    fprintf(stderr, "dlock: %s\n", text);
}

int exit_status_of(int code)
{
    switch (code) {
    case DLOCK_OK:
        return EX_OK;
    case DLOCK_BUSY:
        return 1;
    case DLOCK_INVALID:
    case DLOCK_UNSUPPORTED:
        return EX_USAGE;
    case DLOCK_LOST:
        return EX_TEMPFAIL;
    case DLOCK_DENIED:
        return EX_NOPERM;
    default:
        return EX_UNAVAILABLE;
    }
}

int fail(const dlock_error *error)
{
    complain("%s", error->message);
    return exit_status_of(error->code);
}

void mask_passwords(char *url)
{
    char *login_end = strrchr(url, '@');
    char *option = strcasestr(url, "password=");
    if (option) {
        /* To the end, since the password may have an unescaped '&'. */
        char *value = strchr(option, '=') + 1;
        memset(value, '*', strlen(value));
    }
    if (login_end) {
        char *slashes = memmem(url, (size_t)(login_end - url), "://", 3);
        char *login = slashes ? slashes + 3 : memchr(url, ':', (size_t)(login_end - url));
        if (login)
            memset(login, '*', (size_t)(login_end - login));
    }
}

const char *quoted(const char *text)
{
    static char out[1024];
    char printable[sizeof out - 2];
    char *masked = allocated(strdup(text));
    mask_passwords(masked);
    snprintf(out, sizeof out, "'%s'", dlock_text_printable(printable, sizeof printable, masked));
    free(masked);
    return out;
}

char *format_duration(char out[DURATION_SIZE], uint64_t ms)
{
    static const struct {
        uint64_t ms;
        const char *name;
    } units[] = {{86400000, "d"}, {3600000, "h"}, {60000, "m"}, {1000, "s"}, {1, "ms"}};
    enum { SECONDS = 3, MILLISECONDS };
    size_t unit = 0;
    while (unit < MILLISECONDS && ms < units[unit].ms)
        unit++;
    int size = snprintf(out, DURATION_SIZE, "%" PRIu64 "%s", ms / units[unit].ms, units[unit].name);
    uint64_t rest = unit < SECONDS ? ms % units[unit].ms / units[unit + 1].ms : 0;
    if (rest)
        snprintf(out + size, DURATION_SIZE - (size_t)size, "%" PRIu64 "%s", rest,
                 units[unit + 1].name);
    return out;
}

void print_version(void)
{
    printf("dlock %s\n", dlock_version());
}

int output_finish(int status)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    complain("cannot write the output: %s", strerror(errno));
    return EX_IOERR;
}

void *allocated(void *memory)
{
    if (memory)
        return memory;
    complain("out of memory");
    exit(EX_OSERR);
}
