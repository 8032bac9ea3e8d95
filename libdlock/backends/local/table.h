/* The queues of local://, which play the server's part. */
#ifndef DLOCK_BACKENDS_LOCAL_TABLE_H
#define DLOCK_BACKENDS_LOCAL_TABLE_H

#include "core/map.h"
#include "core/query.h"
#include "io/io.h"

struct local_queue;

/* An entry's place. It outlives the entry while min_hold or a lost lease keeps the name taken. */
struct local_row {
    struct list link;
    struct local_queue *queue;
    struct entry *entry;
    struct terms terms;
    uint64_t number; /* 0 while it waits. */
    uint64_t since;
    uint64_t kept_until; /* For a lost lease. */
    bool revoked;
    struct timer lapse;
    char *last_info; /* Kept once the entry has gone. */
    size_t last_info_size;
};

struct local_table {
    struct backend *backend;
    struct io *io;
    struct map queues;
    struct list by_age;
    uint64_t last_serial, last_number;
};

void local_table_init(struct local_table *table, struct backend *backend, struct io *io);
void local_table_destroy(struct local_table *table);

/* These two set `*row`, and then answer the entry. */
void local_table_request(struct local_table *table, struct entry *entry, struct local_row **row);
void local_table_claim(struct local_table *table, struct entry *entry, struct local_row **row);

/* Parts the row from its entry, and removes it at `until` or once its min_hold is over. Nothing is
 * answered before this returns. */
void local_row_leave(struct local_row *row, uint64_t until);

/* Adds the answer to any query but a diagnosis. */
void local_table_query(struct local_table *table, struct query *query);

#endif
