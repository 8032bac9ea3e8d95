/* counter URL NAME FILE ROUNDS: adds 1 to the number in FILE under the lock, and prints each new
 * number with its token. */
#include <dlock.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static long add_one(const char *path)
{
    char text[32] = "";
    FILE *file = fopen(path, "r+");
    if (!file || !fgets(text, sizeof text, file))
        abort();
    long count = strtol(text, NULL, 10) + 1;
    if (fseek(file, 0, SEEK_SET) != 0)
        abort();
    fprintf(file, "%ld\n", count);
    fclose(file);
    return count;
}

int main(int argc, char **argv)
{
    dlock_client *client = NULL;
    dlock_error error = {DLOCK_INVALID, 0, "usage: counter URL NAME FILE ROUNDS"};
    int code = argc == 5 ? dlock_open(&client, argv[1], NULL, &error) : error.code;
    for (long left = code ? 0 : strtol(argv[4], NULL, 10); left > 0 && code == DLOCK_OK; left--) {
        dlock_hold *hold;
        code = dlock_acquire(&hold, client, argv[2], NULL, &error);
        if (code == DLOCK_OK) {
            printf("%ld %" PRIu64 "\n", add_one(argv[3]), dlock_hold_token(hold));
            code = dlock_release(hold, &error);
        }
        dlock_hold_free(hold);
    }
    if (code)
        fprintf(stderr, "%s\n", error.message);
    dlock_close(client);
    return code ? EXIT_FAILURE : EXIT_SUCCESS;
}
