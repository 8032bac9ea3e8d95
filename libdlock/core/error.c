#include "core/error.h"

#include "core/text.h"

#include <stdarg.h>
#include <stdio.h>

int error_set(dlock_error *error, int code, const char *format, ...)
{
    if (!error)
        return code;
    char raw[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);
    text_printable(error->message, sizeof error->message, span_of(raw), false);
    error->code = code;
    error->retry_after_ms = 0;
    return code;
}

int error_copy(dlock_error *error, const dlock_error *from)
{
    if (error)
        *error = *from;
    return from->code;
}

int error_no_memory(dlock_error *error)
{
    return error_set(error, DLOCK_LIMIT, "out of memory: hold fewer locks, or allow more memory");
}

int error_lost(dlock_error *error, const char *name, const char *reason)
{
    return error_set(error, DLOCK_LOST,
                     "the lock '%.100s' was lost, so stop the work that it guards: %s", name,
                     reason);
}

int error_unconfirmed(dlock_error *error, const char *reason)
{
    return error_set(error, DLOCK_UNAVAILABLE,
                     "the release was not confirmed, so the lock frees itself within a lease: %s",
                     reason);
}

const char *dlock_code_name(int code)
{
    static const char *const names[] = {"OK",        "BUSY",    "UNAVAILABLE", "LOST",
                                        "CANCELLED", "INVALID", "UNSUPPORTED", "DENIED",
                                        "LIMIT",     "CLOSED"};
    return code <= DLOCK_OK && code >= DLOCK_CLOSED ? names[-code] : "UNKNOWN";
}
