/* Building a dlock_report. Its text is always valid UTF-8, whatever a server held. */
#ifndef DLOCK_CORE_REPORT_H
#define DLOCK_CORE_REPORT_H

#include "core/arena.h"
#include "core/text.h"
#include "dlock.h"

/* Running out of memory is sticky: check `failed` once, at the end. */
struct report {
    dlock_report view; /* First, so that dlock_report_free finds the rest. */
    struct arena arena;
    bool failed;
    dlock_lock *last_lock;
    dlock_party *last_holder, *last_waiter;
    dlock_finding *last_finding;
};

struct report *report_new(void);
const char *report_text(struct report *report, struct span text);
void report_add_lock(struct report *report, struct span name, uint64_t holders, uint64_t waiters);

/* Adds to the last lock. The strings of `party` and `finding` must come from report_text. */
void report_add_party(struct report *report, const dlock_party *party, bool holds);
void report_add_finding(struct report *report, const dlock_finding *finding);

/* Whether a watcher would see no difference between two reports of one lock. */
bool report_same_holders(const dlock_report *a, const dlock_report *b);

#endif
