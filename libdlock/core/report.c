#include "core/report.h"

#include <stdlib.h>

struct report *report_new(void)
{
    return calloc(1, sizeof(struct report));
}

void dlock_report_free(dlock_report *view)
{
    struct report *report = (struct report *)view;
    if (report)
        arena_free(&report->arena);
    free(report);
}

static void *allocate(struct report *report, size_t size)
{
    void *memory = report->failed ? NULL : arena_allocate(&report->arena, size);
    report->failed = memory == NULL;
    return memory;
}

const char *report_text(struct report *report, struct span text)
{
    char *copy = text.size ? allocate(report, text.size + 1) : NULL;
    if (!copy)
        return "";
    text_copy_valid(copy, text.size + 1, text);
    return copy;
}

void report_add_lock(struct report *report, struct span name, uint64_t holders, uint64_t waiters)
{
    dlock_lock *lock = allocate(report, sizeof *lock);
    if (!lock)
        return;
    lock->name = report_text(report, name);
    lock->holder_count = holders;
    lock->waiter_count = waiters;
    *(report->last_lock ? &report->last_lock->next : &report->view.locks) = lock;
    report->last_lock = lock;
    report->last_holder = report->last_waiter = NULL;
}

void report_add_party(struct report *report, const dlock_party *party, bool holds)
{
    dlock_lock *lock = report->last_lock;
    dlock_party *copy = lock ? allocate(report, sizeof *copy) : NULL;
    if (!copy)
        return;
    *copy = *party;
    copy->next = NULL;
    dlock_party **last = holds ? &report->last_holder : &report->last_waiter;
    *(*last ? &(*last)->next : holds ? &lock->holders : &lock->waiters) = copy;
    *last = copy;
}

void report_add_finding(struct report *report, const dlock_finding *finding)
{
    dlock_finding *copy = allocate(report, sizeof *copy);
    if (!copy)
        return;
    *copy = *finding;
    copy->next = NULL;
    *(report->last_finding ? &report->last_finding->next : &report->view.findings) = copy;
    report->last_finding = copy;
}

bool report_same_holders(const dlock_report *a, const dlock_report *b)
{
    if (a->locks->holder_count != b->locks->holder_count)
        return false;
    const dlock_party *x = a->locks->holders;
    const dlock_party *y = b->locks->holders;
    while (x && y && x->token == y->token && x->released == y->released) {
        x = x->next;
        y = y->next;
    }
    return !x && !y;
}
