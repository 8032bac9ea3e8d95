/* A ticket lets a client prove a hold to another agent. Its bytes, with numbers big-endian:
 *
 *     version (1), margin in ms (4), the hold's secret (8), then for each name: entry id, token (8)
 */
#ifndef DLOCK_CORE_TICKET_H
#define DLOCK_CORE_TICKET_H

#include "core/backend.h"

struct ticket_head {
    uint32_t margin_ms;
    /* Holders that took turns on one entry all know its id, but not each other's secret. */
    uint64_t secret;
};

struct ticket_part {
    char id[ENTRY_ID_SIZE + 1];
    uint64_t token;
};

#define TICKET_SIZE(parts) (1 + 4 + 8 + (size_t)(parts) * (ENTRY_ID_SIZE + 8))

void ticket_write_head(char *ticket, const struct ticket_head *head);
void ticket_write_part(char *ticket, size_t index, const char *id, uint64_t token);

/* False unless the whole ticket is well formed, with this many parts. */
bool ticket_read_head(struct ticket_head *head, struct span ticket, size_t parts);
void ticket_read_part(struct ticket_part *part, struct span ticket, size_t index);

#endif
