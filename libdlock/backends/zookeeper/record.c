/* A record is one line of ASCII, because kazoo reads its neighbours' data as UTF-8. */
#include "backends/zookeeper/record.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

[[gnu::nonstring]] static const char hex_digits[16] = "0123456789ABCDEF";

char *zk_escape(char *out, struct span text)
{
    for (size_t i = 0; i < text.size; i++) {
        unsigned char byte = text.bytes[i];
        if (byte > ' ' && byte <= '~' && byte != '%' && byte != '/' && (byte != '.' || i > 0)) {
            *out++ = (char)byte;
        } else {
            *out++ = '%';
            *out++ = hex_digits[byte >> 4];
            *out++ = hex_digits[byte & 15];
        }
    }
    *out = '\0';
    return out;
}

size_t zk_unescape(char *out, size_t size, struct span text)
{
    size_t written = 0;
    for (size_t i = 0; i < text.size && written < size; i++) {
        const char *high = NULL;
        const char *low = NULL;
        if (text.bytes[i] == '%' && i + 2 < text.size) {
            high = memchr(hex_digits, text.bytes[i + 1], sizeof hex_digits);
            low = memchr(hex_digits, text.bytes[i + 2], sizeof hex_digits);
        }
        if (high && low) {
            out[written++] = (char)((high - hex_digits) << 4 | (low - hex_digits));
            i += 2;
        } else {
            out[written++] = text.bytes[i];
        }
    }
    return written;
}

struct span zk_record_write(const struct zk_record *record, char text[ZK_RECORD_SIZE])
{
    char *end = text + sprintf(text, ZK_FORMAT " %" PRIu64 " %" PRIu64 " %" PRIu64 " ",
                               record->attempt, record->number, record->since_ms);
    end = zk_escape(end, span_of(record->revoked));
    *end++ = ' ';
    end = zk_escape(end, (struct span){record->info, record->info_size});
    return (struct span){text, end - text};
}

/* Takes a word and the space after it off the front. */
static bool take_word(struct span *text, struct span *word)
{
    const char *space = memchr(text->bytes, ' ', text->size);
    if (!space)
        return false;
    *word = (struct span){text->bytes, space - text->bytes};
    *text = (struct span){space + 1, text->size - word->size - 1};
    return true;
}

static bool take_number(struct span *text, uint64_t *number)
{
    struct span word;
    if (!take_word(text, &word) || word.size == 0 || word.size > 19)
        return false;
    *number = 0;
    for (size_t i = 0; i < word.size; i++) {
        if (word.bytes[i] < '0' || word.bytes[i] > '9')
            return false;
        *number = *number * 10 + (word.bytes[i] - '0');
    }
    return true;
}

bool zk_record_read(struct zk_record *record, struct span text)
{
    struct span rest = text;
    struct span word;
    if (take_word(&rest, &word) && word.size == strlen(ZK_FORMAT) &&
        memcmp(word.bytes, ZK_FORMAT, word.size) == 0 && take_number(&rest, &record->attempt) &&
        take_number(&rest, &record->number) && take_number(&rest, &record->since_ms) &&
        take_word(&rest, &word)) {
        record->revoked[zk_unescape(record->revoked, sizeof record->revoked - 1, word)] = '\0';
        record->info_size = zk_unescape(record->info, sizeof record->info, rest);
        return true;
    }
    *record = (struct zk_record){.info_size = earlier(text.size, sizeof record->info)};
    memcpy(record->info, text.bytes, record->info_size);
    return false;
}
