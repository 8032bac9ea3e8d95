#include "resp.h"

#include "backends/redis/command.h"
#include "backends/redis/reply.h"

#include <stdlib.h>
#include <string.h>

void resp_head(struct buffer *out, char type, int64_t number)
{
    char head[2 + DECIMAL_SIZE_MAX + 2] = {type, '-'};
    size_t size = number < 0 ? 2 : 1;
    size += redis_decimal(head + size, (uint64_t)llabs(number));
    head[size++] = '\r';
    head[size++] = '\n';
    buffer_append(out, head, size);
}

void resp_text(struct buffer *out, struct span text)
{
    resp_head(out, '$', (int64_t)text.size);
    buffer_append(out, text.bytes, text.size);
    buffer_append(out, "\r\n", 2);
}

void resp_words(struct buffer *out, const char *words)
{
    int64_t count = 1;
    for (const char *at = words; *at; at++)
        count += *at == ' ';
    resp_head(out, '*', count);
    for (struct span rest = span_of(words); rest.size;)
        resp_text(out, span_cut(&rest, ' '));
}

static bool read_head(struct span *rest, size_t *number)
{
    if (rest->size == 0 || !memchr(rest->bytes, '\n', rest->size))
        return false;
    struct span line = span_cut(rest, '\n');
    *number = span_number((struct span){line.bytes + 1, line.size - 1});
    return true;
}

bool resp_read_command(struct span *rest, struct span *words, size_t *count)
{
    if (!read_head(rest, count) || *count == 0 || *count > RESP_WORDS_MAX)
        return false;
    for (size_t i = 0, size; i < *count; i++) {
        if (!read_head(rest, &size) || rest->size < size + 2)
            return false;
        words[i] = (struct span){rest->bytes, size};
        *rest = (struct span){rest->bytes + size + 2, rest->size - size - 2};
    }
    return true;
}
