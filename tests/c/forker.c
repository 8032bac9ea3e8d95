/* forker URL NAME: takes the lock and forks. The child reports what it can do, and both then wait
 * for the end of their input. */
#include <dlock.h>

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void act_as_child(const char *url, const char *name, dlock_client *inherited,
                         dlock_hold *hold)
{
    dlock_client *own = NULL;
    dlock_hold *second = NULL;
    printf("valid=%d ", dlock_hold_valid(hold));
    printf("release=%s ", dlock_code_name(dlock_release(hold, NULL)));
    dlock_hold_free(hold);
    dlock_close(inherited);
    dlock_open(&own, url, NULL, NULL);
    printf("same=%s ", dlock_code_name(dlock_try_acquire(&second, own, name, NULL, NULL)));
    printf("other=%s\n", dlock_code_name(dlock_try_acquire(&second, own, "other", NULL, NULL)));
    fflush(stdout);
}

int main(int argc, char **argv)
{
    dlock_client *client;
    dlock_hold *hold;
    if (argc != 3 || dlock_open(&client, argv[1], NULL, NULL) ||
        dlock_acquire(&hold, client, argv[2], NULL, NULL))
        return EXIT_FAILURE;
    if (fork() == 0)
        act_as_child(argv[1], argv[2], client, hold);
    getchar();
    return EXIT_SUCCESS;
}
