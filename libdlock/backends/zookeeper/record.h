/* What an entry's node holds, and the escaping that keeps any bytes inside a path or a line. */
#ifndef DLOCK_BACKENDS_ZOOKEEPER_RECORD_H
#define DLOCK_BACKENDS_ZOOKEEPER_RECORD_H

#include "backends/zookeeper/library.h"
#include "core/backend.h"

/* Begins every record, and is the data of a namespace's "sessions" node. */
#define ZK_FORMAT "dlock/1"

enum { ZK_REASON_SIZE = 400, ZK_RECORD_SIZE = 96 + 3 * (ENTRY_INFO_MAX + ZK_REASON_SIZE) };

struct zk_record {
    uint64_t attempt;  /* Of the last claim. */
    uint64_t number;   /* Of the grant, once a claim has changed the node's czxid; else 0. */
    uint64_t since_ms; /* By the wall clock; 0 for the node's ctime. */
    char revoked[ZK_REASON_SIZE]; /* Why; empty if it is not. */
    size_t info_size;
    char info[ENTRY_INFO_MAX];
};

struct span zk_record_write(const struct zk_record *record, char text[ZK_RECORD_SIZE]);

/* False for another client's data, which is then the record's `info`. */
bool zk_record_read(struct zk_record *record, struct span text);

static inline uint64_t zk_record_number(const struct zk_record *record, const struct Stat *stat)
{
    return record->number ? record->number : (uint64_t)stat->czxid;
}

static inline uint64_t zk_record_since_ms(const struct zk_record *record, const struct Stat *stat)
{
    return record->since_ms ? record->since_ms : (uint64_t)stat->ctime;
}

/* `out` needs 3 bytes for each of `text`, and one for its terminator, which it returns. */
char *zk_escape(char *out, struct span text);

/* Writes at most `size` bytes, with no terminator, and returns their number. */
size_t zk_unescape(char *out, size_t size, struct span text);

#endif
