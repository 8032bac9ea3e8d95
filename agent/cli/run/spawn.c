#include "cli/run/spawn.h"

#include "cli/output.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sysexits.h>
#include <unistd.h>

bool inheritance_note(struct inheritance *inheritance)
{
    pthread_sigmask(SIG_SETMASK, NULL, &inheritance->signal_mask);
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return false;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (entry->d_name[0] == '.' || fd == dirfd(folder))
            continue;
        inheritance->fds = allocated(
            reallocarray(inheritance->fds, inheritance->fd_count + 1, sizeof *inheritance->fds));
        inheritance->fds[inheritance->fd_count++] = fd;
    }
    closedir(folder);
    return true;
}

void inheritance_renounce(const struct inheritance *inheritance)
{
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (nothing < 0)
        return;
    for (size_t i = 0; i < inheritance->fd_count; i++)
        dup2(nothing, inheritance->fds[i]);
    close(nothing);
}

/* libzookeeper's descriptors are not close-on-exec. */
static void close_all_but_inherited(const struct inheritance *inheritance)
{
    unsigned first = 0;
    for (size_t i = 0; i < inheritance->fd_count; i++) {
        unsigned kept = (unsigned)inheritance->fds[i];
        if (kept > first)
            close_range(first, kept - 1, 0);
        first = kept + 1;
    }
    close_range(first, ~0U, 0);
}

/* Only system calls, since its parent has threads. */
[[noreturn]] static void become(char *const *command, const struct inheritance *inheritance,
                                pid_t parent, const int gate[2], atomic_int *exec_errno)
{
    /* The last resort, for when the wrapper and the keeper are killed together. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    close(gate[1]);
    if (read(gate[0], &(char){0}, 1) == 0 && getppid() == parent) {
        close_all_but_inherited(inheritance);
        sigprocmask(SIG_SETMASK, &inheritance->signal_mask, NULL);
        execvp(command[0], command);
    }
    *exec_errno = errno;
    _exit(EX_UNAVAILABLE);
}

/* posix_spawn has no parent-death signal, and refuses a script without "#!". */
pid_t spawn(char *const *command, const struct inheritance *inheritance, atomic_int *exec_errno)
{
    int gate[2];
    if (pipe2(gate, O_CLOEXEC) != 0) {
        *exec_errno = errno;
        return -1;
    }
    pid_t parent = getpid();
    pid_t pid = fork();
    if (pid == 0)
        become(command, inheritance, parent, gate, exec_errno);
    if (pid < 0)
        *exec_errno = errno;
    setsid();
    close(gate[1]);
    close(gate[0]);
    return pid;
}
