#include "backends/redis/command.h"

#include <string.h>

size_t redis_decimal(char out[DECIMAL_SIZE_MAX], uint64_t number)
{
    char digits[DECIMAL_SIZE_MAX];
    size_t start = sizeof digits;
    do {
        digits[--start] = (char)('0' + number % 10);
        number /= 10;
    } while (number);
    memcpy(out, digits + start, sizeof digits - start);
    return sizeof digits - start;
}

void redis_add(struct redis_command *command, const void *bytes, size_t size)
{
    char head[1 + DECIMAL_SIZE_MAX + 2] = "$";
    size_t head_size = 1 + redis_decimal(head + 1, size);
    head[head_size++] = '\r';
    head[head_size++] = '\n';
    buffer_append(&command->words, head, head_size);
    buffer_append(&command->words, bytes, size);
    buffer_append(&command->words, "\r\n", 2);
    command->count++;
}

void redis_add_text(struct redis_command *command, const char *text)
{
    redis_add(command, text, strlen(text));
}

void redis_add_number(struct redis_command *command, uint64_t number)
{
    char digits[DECIMAL_SIZE_MAX];
    redis_add(command, digits, redis_decimal(digits, number));
}

void redis_command_clear(struct redis_command *command)
{
    if (command->words.failed)
        buffer_free(&command->words);
    command->words.size = 0;
    command->count = 0;
}

void redis_command_free(struct redis_command *command)
{
    buffer_free(&command->words);
    command->count = 0;
}

unsigned redis_slot(struct span key)
{
    const char *open = memchr(key.bytes, '{', key.size);
    const char *close = open ? memchr(open, '}', (size_t)(key.bytes + key.size - open)) : NULL;
    if (close && close > open + 1)
        key = (struct span){open + 1, (size_t)(close - open - 1)};

    uint16_t crc = 0; /* CRC-16/XMODEM */
    for (size_t i = 0; i < key.size; i++) {
        crc ^= (uint16_t)((unsigned char)key.bytes[i] << 8);
        for (int bit = 0; bit < 8; bit++)
            crc = (uint16_t)(crc & 0x8000 ? crc << 1 ^ 0x1021 : crc << 1);
    }
    return crc % REDIS_SLOTS;
}
