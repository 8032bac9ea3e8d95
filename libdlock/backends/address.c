#include "backends/address.h"

#include "core/text.h"

#include <stdio.h>
#include <string.h>

int credentials_password(const struct credentials *credentials, struct io *io,
                         char password[PASSWORD_SIZE_MAX], dlock_error *error)
{
    const char *path = credentials->password_file;
    if (!path) {
        (void)snprintf(password, PASSWORD_SIZE_MAX, "%s",
                       credentials->password ? credentials->password : "");
        return DLOCK_OK;
    }
    int code = io_read_file(io, path, password, PASSWORD_SIZE_MAX, error);
    if (code)
        return code;

    static const char byte_order_mark[] = "\xef\xbb\xbf";
    size_t start = strncmp(password, byte_order_mark, 3) == 0 ? 3 : 0;
    start += strspn(password + start, SPACES);
    size_t size = strcspn(password + start, "\r\n");
    const char *rest = password + start + size;
    if (size == 0 || rest[strspn(rest, SPACES)] != '\0')
        return error_set(error, DLOCK_INVALID, "%s %s: put the password alone in it, on one line",
                         path, size ? "has several lines" : "is empty");
    while (password[start + size - 1] == ' ' || password[start + size - 1] == '\t')
        size--;
    memmove(password, password + start, size);
    password[size] = '\0';
    return DLOCK_OK;
}
