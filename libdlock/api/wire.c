#include "api/wire.h"

#include "core/arena.h"

#include <endian.h>
#include <inttypes.h>
#include <string.h>

static const char greeting[] = {0, 'S', 'P', 0, 0, 0x10, 0, 0};
enum { FRAME_MARK = 1, HEADER_SIZE = 9, USUAL_MESSAGE_SIZE = 1024 };

void wire_put_greeting(struct buffer *out)
{
    buffer_append(out, greeting, sizeof greeting);
}

void wire_put(struct buffer *out, const ProtobufCMessage *message)
{
    size_t size = protobuf_c_message_get_packed_size(message);
    char *frame = buffer_extend(out, HEADER_SIZE + size);
    if (!frame)
        return;
    frame[0] = FRAME_MARK;
    memcpy(frame + 1, &(uint64_t){htobe64(size)}, sizeof(uint64_t));
    protobuf_c_message_pack(message, (uint8_t *)frame + HEADER_SIZE);
}

static void *allocate(void *arena, size_t size)
{
    return arena_allocate(arena, size);
}

static void free_later(void *arena, void *memory)
{
}

static int handle_body(struct wire_reader *reader, const char *body, size_t size,
                       dlock_error *error)
{
    alignas(max_align_t) char room[USUAL_MESSAGE_SIZE];
    struct arena arena = {.next = room, .left = sizeof room};
    ProtobufCAllocator allocator = {allocate, free_later, &arena};
    ProtobufCMessage *message =
        protobuf_c_message_unpack(reader->type, &allocator, size, (const uint8_t *)body);
    int code = message ? reader->handle(reader, message, error)
                       : error_set(error, DLOCK_INVALID, "a frame is not a protobuf %s message",
                                   reader->type->name);
    arena_free(&arena);
    return code;
}

/* Handles what is whole at the front of `*input`, and leaves the rest there. */
static int handle_frames(struct wire_reader *reader, struct span *input, dlock_error *error)
{
    if (!reader->greeted) {
        if (memcmp(input->bytes, greeting,
                   input->size < sizeof greeting ? input->size : sizeof greeting) != 0)
            return error_set(error, DLOCK_INVALID, "the first bytes are not the dlock greeting");
        if (input->size < sizeof greeting)
            return DLOCK_OK;
        reader->greeted = true;
        *input = (struct span){input->bytes + sizeof greeting, input->size - sizeof greeting};
    }
    while (input->size > 0) {
        if (input->bytes[0] != FRAME_MARK)
            return error_set(error, DLOCK_INVALID, "a frame does not start with the byte 01");
        if (input->size < HEADER_SIZE)
            break;
        uint64_t size;
        memcpy(&size, input->bytes + 1, sizeof size);
        size = be64toh(size);
        if (size > reader->size_max)
            return error_set(error, DLOCK_LIMIT,
                             "a frame of %" PRIu64 " bytes is over the limit of %zu", size,
                             reader->size_max);
        if (input->size - HEADER_SIZE < size)
            break;
        const char *body = input->bytes + HEADER_SIZE;
        *input = (struct span){body + size, input->size - HEADER_SIZE - size};
        int code = handle_body(reader, body, size, error);
        if (code)
            return code;
    }
    return DLOCK_OK;
}

int wire_read(struct wire_reader *reader, const char *bytes, size_t size, dlock_error *error)
{
    struct buffer *partial = &reader->partial;
    struct span input = {bytes, size};
    bool resuming = partial->size > 0;
    if (resuming) {
        buffer_append(partial, bytes, size);
        input = (struct span){partial->bytes, partial->size};
    }
    int code = partial->failed || size == 0 ? DLOCK_OK : handle_frames(reader, &input, error);
    if (code)
        return code;
    if (resuming)
        buffer_consume(partial, partial->size - input.size);
    else
        buffer_append(partial, input.bytes, input.size);
    if (partial->failed)
        return error_no_memory(error);
    /* Ten thousand idle clients should not each keep a buffer. */
    if (partial->size == 0 && partial->bytes)
        buffer_free(partial);
    return DLOCK_OK;
}
