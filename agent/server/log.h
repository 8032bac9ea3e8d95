/* One line an event on stderr. Logging never blocks, and is safe on any thread. */
#ifndef DLOCK_SERVER_LOG_H
#define DLOCK_SERVER_LOG_H

#include "dlock.h"

bool log_start(void);

/* Writes what is still queued, unless stderr stays blocked for a second. */
void log_finish(void);

/* Makes the text printable. */
void log_event(enum dlock_log_level level, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Logs an error, and returns `code`. */
#define log_failure(code, ...) (log_event(DLOCK_LOG_ERROR, __VA_ARGS__), (code))

/* A warning, already printable, about something that a client can repeat at will. Few of these are
 * written. */
void log_client_event(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* A dlock_log_fn. */
void log_service_line(void *context, enum dlock_log_level level, const char *line);

/* How many lines were left out, for their rate or for a blocked stderr. */
uint64_t log_omitted(void);

#endif
