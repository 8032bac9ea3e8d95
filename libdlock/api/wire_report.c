#include "api/wire_report.h"

#define COUNT_LINKED(count, first)                                             \
    for (const void *item = (first); item; item = ((typeof(first))item)->next) \
    (count)++

/* An array of `count` pointers to initialised messages. */
static void *new_messages(struct arena *arena, const ProtobufCMessageDescriptor *type, size_t count)
{
    void **messages = arena_allocate(arena, count * sizeof(void *));
    for (size_t i = 0; messages && i < count; i++) {
        messages[i] = arena_allocate(arena, type->sizeof_message);
        if (!messages[i])
            return NULL;
        protobuf_c_message_init(type, messages[i]);
    }
    return messages;
}

static Dlock__V1__Party **encode_parties(size_t *count, const dlock_party *party,
                                         struct arena *arena)
{
    COUNT_LINKED(*count, party);
    Dlock__V1__Party **messages = new_messages(arena, &dlock__v1__party__descriptor, *count);
    for (size_t i = 0; messages && party; i++, party = party->next) {
        Dlock__V1__Party *message = messages[i];
        message->host = (char *)party->host;
        message->pid = party->pid;
        message->command = (char *)party->command;
        message->note = (char *)party->note;
        message->token = party->token;
        message->age_ms = party->age_ms;
        message->shared = party->shared;
        message->permits = party->permits;
        message->queued = party->queued;
        message->broken = party->broken;
        message->released = party->released;
        message->min_hold_left_ms = party->min_hold_left_ms;
    }
    return messages;
}

Dlock__V1__Listing *listing_of_report(const dlock_report *report, struct arena *arena)
{
    Dlock__V1__Listing *listing = arena_allocate(arena, sizeof *listing);
    if (!listing)
        return NULL;
    dlock__v1__listing__init(listing);
    listing->cursor = (char *)(report->cursor ? report->cursor : "");
    listing->grace_ms = report->grace_ms;
    COUNT_LINKED(listing->n_locks, report->locks);
    listing->locks = new_messages(arena, &dlock__v1__lock__descriptor, listing->n_locks);
    if (!listing->locks)
        return NULL;
    Dlock__V1__Lock **next = listing->locks;
    for (const dlock_lock *lock = report->locks; lock; lock = lock->next) {
        Dlock__V1__Lock *message = *next++;
        message->name = (char *)lock->name;
        message->holder_count = lock->holder_count;
        message->waiter_count = lock->waiter_count;
        message->holders = encode_parties(&message->n_holders, lock->holders, arena);
        message->waiters = encode_parties(&message->n_waiters, lock->waiters, arena);
        if (!message->holders || !message->waiters)
            return NULL;
    }
    return listing;
}

Dlock__V1__Report *findings_of_report(const dlock_report *report, struct arena *arena)
{
    Dlock__V1__Report *all = arena_allocate(arena, sizeof *all);
    if (!all)
        return NULL;
    dlock__v1__report__init(all);
    COUNT_LINKED(all->n_findings, report->findings);
    all->findings = new_messages(arena, &dlock__v1__finding__descriptor, all->n_findings);
    if (!all->findings)
        return NULL;
    Dlock__V1__Finding **next = all->findings;
    for (const dlock_finding *finding = report->findings; finding; finding = finding->next) {
        Dlock__V1__Finding *message = *next++;
        message->backend = (char *)finding->backend;
        message->severity = (Dlock__V1__Severity)finding->severity;
        message->text = (char *)finding->text;
        message->remedy = (char *)finding->remedy;
    }
    return all;
}

static const char *keep(struct report *report, const char *text)
{
    return report_text(report, span_of(text));
}

static void decode_parties(struct report *report, Dlock__V1__Party **messages, size_t count,
                           bool hold)
{
    for (size_t i = 0; i < count; i++) {
        const Dlock__V1__Party *message = messages[i];
        dlock_party party = {
            .host = keep(report, message->host),
            .command = keep(report, message->command),
            .note = keep(report, message->note),
            .token = message->token,
            .age_ms = message->age_ms,
            .min_hold_left_ms = message->min_hold_left_ms,
            .pid = message->pid,
            .permits = message->permits,
            .queued = message->queued,
            .shared = message->shared,
            .broken = message->broken,
            .released = message->released,
        };
        report_add_party(report, &party, hold);
    }
}

static void decode_listing(struct report *report, const Dlock__V1__Listing *listing)
{
    report->view.cursor = *listing->cursor ? keep(report, listing->cursor) : NULL;
    report->view.grace_ms = listing->grace_ms;
    for (size_t i = 0; i < listing->n_locks; i++) {
        const Dlock__V1__Lock *lock = listing->locks[i];
        report_add_lock(report, span_of(lock->name), lock->holder_count, lock->waiter_count);
        decode_parties(report, lock->holders, lock->n_holders, true);
        decode_parties(report, lock->waiters, lock->n_waiters, false);
    }
}

static void decode_findings(struct report *report, const Dlock__V1__Report *all)
{
    for (size_t i = 0; i < all->n_findings; i++) {
        const Dlock__V1__Finding *message = all->findings[i];
        bool known = (unsigned)message->severity <= DLOCK_FINDING_PROBLEM;
        dlock_finding finding = {
            .backend = keep(report, message->backend),
            .severity = known ? (enum dlock_severity)message->severity : DLOCK_FINDING_WARNING,
            .text = keep(report, message->text),
            .remedy = keep(report, message->remedy),
        };
        report_add_finding(report, &finding);
    }
}

dlock_report *report_of_reply(const Dlock__V1__Reply *reply)
{
    struct report *report = report_new();
    if (!report)
        return NULL;
    if (reply->body_case == DLOCK__V1__REPLY__BODY_LISTING)
        decode_listing(report, reply->listing);
    else
        decode_findings(report, reply->report);
    if (!report->failed)
        return &report->view;
    dlock_report_free(&report->view);
    return NULL;
}
