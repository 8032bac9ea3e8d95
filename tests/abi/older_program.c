/* A program whose option structs end sooner than the library's. It is both C99 and C++. */
#include <dlock.h>
#include <stdio.h>
#include <string.h>

int main(void)
{
    /* What follows each struct's end would crash the library if it were read. */
    dlock_client_options client_options;
    memset(&client_options, 0x7f, sizeof client_options);
    client_options.size = offsetof(dlock_client_options, log);
    dlock_options options;
    memset(&options, 0x7f, sizeof options);
    options.size = offsetof(dlock_options, backend);
    options.wait_ms = 30000;

    dlock_client *client;
    dlock_hold *first, *second;
    if (dlock_open(&client, "local://", &client_options, NULL))
        return 1;
    printf("%s ", dlock_code_name(dlock_acquire(&first, client, "a", &options, NULL)));
    dlock_options current = DLOCK_OPTIONS_INIT;
    current.flags = DLOCK_DETACHED;
    puts(dlock_code_name(dlock_try_acquire(&second, client, "a", &current, NULL)));
    dlock_hold_free(first);
    dlock_close(client);
    return 0;
}
