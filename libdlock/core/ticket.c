#include "core/ticket.h"

#include <string.h>

enum { TICKET_VERSION = 1 };

static void put_number(char *out, size_t size, uint64_t number)
{
    for (size_t i = size; i-- > 0; number >>= 8)
        out[i] = (char)(number & 0xff);
}

static uint64_t get_number(const char *bytes, size_t size)
{
    uint64_t number = 0;
    for (size_t i = 0; i < size; i++)
        number = number << 8 | (unsigned char)bytes[i];
    return number;
}

void ticket_write_head(char *ticket, const struct ticket_head *head)
{
    ticket[0] = TICKET_VERSION;
    put_number(ticket + 1, 4, head->margin_ms);
    put_number(ticket + 5, 8, head->secret);
}

void ticket_write_part(char *ticket, size_t index, const char *id, uint64_t token)
{
    put_number(mempcpy(ticket + TICKET_SIZE(index), id, ENTRY_ID_SIZE), 8, token);
}

void ticket_read_part(struct ticket_part *part, struct span ticket, size_t index)
{
    const char *bytes = ticket.bytes + TICKET_SIZE(index);
    memcpy(part->id, bytes, ENTRY_ID_SIZE);
    part->id[ENTRY_ID_SIZE] = '\0';
    part->token = get_number(bytes + ENTRY_ID_SIZE, 8);
}

bool ticket_read_head(struct ticket_head *head, struct span ticket, size_t parts)
{
    if (ticket.size != TICKET_SIZE(parts) || ticket.bytes[0] != TICKET_VERSION)
        return false;
    head->margin_ms = (uint32_t)get_number(ticket.bytes + 1, 4);
    head->secret = get_number(ticket.bytes + 5, 8);
    for (size_t i = 0; i < parts; i++) {
        struct ticket_part part;
        ticket_read_part(&part, ticket, i);
        /* The id goes into keys and paths. */
        uint64_t number = part.token >> TURN_BITS;
        if (strspn(part.id, "0123456789abcdef") != ENTRY_ID_SIZE || number == 0 ||
            number >= GRANT_NUMBER_LIMIT)
            return false;
    }
    return true;
}
