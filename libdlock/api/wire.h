/* The protocol's framing, for both ends. See proto/README.md. */
#ifndef DLOCK_API_WIRE_H
#define DLOCK_API_WIRE_H

#include "core/buffer.h"
#include "core/error.h"
#include "core/text.h"

#include <dlock/v1/dlock.pb-c.h>

enum { PROTOCOL_VERSION = 1, REQUEST_SIZE_MAX = 1 << 20, REPLY_SIZE_MAX = 16 << 20 };

#define CLOCK_MAX (UINT64_C(1) << 62)

void wire_put_greeting(struct buffer *out);
void wire_put(struct buffer *out, const ProtobufCMessage *message);

struct wire_reader {
    const ProtobufCMessageDescriptor *type;
    size_t size_max;
    /* The message is good until this returns. An error ends the reading. */
    int (*handle)(struct wire_reader *reader, const ProtobufCMessage *message, dlock_error *error);
    bool greeted;
    struct buffer partial;
};

/* Handles each message that the bytes complete. After a failure, only free `partial`. */
int wire_read(struct wire_reader *reader, const char *bytes, size_t size, dlock_error *error);

static inline struct span span_of_field(ProtobufCBinaryData field)
{
    return (struct span){field.len ? (const char *)field.data : "", field.len};
}

static inline ProtobufCBinaryData field_of_span(struct span span)
{
    return (ProtobufCBinaryData){span.size, (uint8_t *)span.bytes};
}

#endif
