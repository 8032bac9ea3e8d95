/* What the commands say, and the statuses that they end with. */
#ifndef DLOCK_CLI_OUTPUT_H
#define DLOCK_CLI_OUTPUT_H

#include "dlock.h"

#define WHITESPACE " \t\r\n"

/* One line on stderr. */
void complain(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Says what failed, and returns the exit status for it. */
int fail(const dlock_error *error);

int exit_status_of(int code);

/* Users' text, fit for a message: in quotes, printable and without passwords. The next call
 * overwrites it. */
const char *quoted(const char *text);

/* Overwrites whatever could be a password in a URL, even a malformed one. */
void mask_passwords(char *url);

enum { DURATION_SIZE = 32 };

/* Two units at most, such as "1h5m". Returns `out`. */
char *format_duration(char out[DURATION_SIZE], uint64_t ms);

void print_version(void);

/* Returns `status`, unless stdout could not be written. */
int output_finish(int status);

/* Returns `memory`, or ends the process if that is NULL. */
void *allocated(void *memory) __attribute__((returns_nonnull));

#endif
