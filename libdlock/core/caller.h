/* Who is behind an entry, and the form in which servers store that: the fields
 *
 *     1, turn, queued, host, pid, command, note
 *
 * with a NUL between each two. The first is the version of this form. */
#ifndef DLOCK_CORE_CALLER_H
#define DLOCK_CORE_CALLER_H

#include "core/report.h"

enum { CALLER_HOST_MAX = 128, CALLER_COMMAND_MAX = 200 };

/* Shared by a session and its holds, which may outlive it. */
struct caller {
    size_t references;
    size_t size;
    const char *pid, *command;
    char host[]; /* Host, pid and command, as they are stored. */
};

struct caller *caller_new(struct span host, uint32_t pid, struct span command);
struct caller *caller_share(struct caller *caller);
void caller_drop(struct caller *caller);

/* Writes at most ENTRY_INFO_MAX bytes. `note` may be NULL. */
size_t caller_encode(char *info, const struct caller *caller, unsigned turn, size_t queued,
                     const char *note);

/* Fills in the party's strings, pid and queue length, and returns its turn. Bytes of any other form
 * become its command. */
unsigned caller_decode(dlock_party *party, struct report *report, struct span info);

#endif
