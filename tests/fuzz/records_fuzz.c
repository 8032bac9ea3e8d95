/* Tickets, and what is read back from servers outside any conversation. */
#include "backends/redis/view.h"
#include "backends/zookeeper/layout.h"
#include "backends/zookeeper/record.h"
#include "core/ticket.h"
#include "stage.h"

#include <stdlib.h>
#include <string.h>

static void read_ticket_and_caller(struct span input)
{
    struct ticket_head head;
    for (size_t parts = 1; parts < 4; parts++)
        ticket_read_head(&head, input, parts);
    struct report *report = report_new();
    dlock_party party;
    caller_decode(&party, report, input);
    if (!text_valid(span_of(party.command)) || !text_valid(span_of(party.note)))
        abort();
    dlock_report_free(&report->view);
}

static void read_node(struct span input)
{
    static struct zk_record record, again;
    static char text[ZK_RECORD_SIZE];
    if (!zk_record_read(&record, input))
        return;
    if (!zk_record_read(&again, zk_record_write(&record, text)) || again.number != record.number ||
        again.info_size != record.info_size)
        abort();
}

static void read_children(struct span input, enum layout kind)
{
    char *lines = strndup(input.bytes, input.size);
    char *names[64];
    struct String_vector children = {0, names};
    for (char *rest = lines; rest && children.count < 64;)
        names[children.count++] = strsep(&rest, "\n");
    struct zk_roster *roster = zk_roster_read(&(struct zk_layout){.kind = kind}, &children);
    if (zk_roster_holders(roster) > roster->count)
        abort();
    free(roster);
    free(lines);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span input = {(const char *)data, size};
    read_ticket_and_caller(input);
    read_node(input);
    read_children(input, LAYOUT_OWN);
    read_children(input, LAYOUT_CURATOR);
    read_children(input, LAYOUT_KAZOO);
    struct view view = {0};
    if (view_read_cluster(&view, input, &(struct io_endpoint){"host", 1, NULL}))
        view_owner_of(&view, 1000);
    view_free(&view);
    return 0;
}
