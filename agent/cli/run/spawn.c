#include "cli/run/spawn.h"

#include "cli/output.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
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

struct handshake {
    int born, left; /* Eventfds: the child exists; its parent has left the job. */
};

/* On a thread of its own, since vfork suspends its caller. fork would make a short run slower. */
static void *leave_job(void *context)
{
    const struct handshake *handshake = context;
    eventfd_read(handshake->born, &(eventfd_t){0});
    setsid();
    eventfd_write(handshake->left, 1);
    return NULL;
}

/* Only system calls, since it borrows its parent's memory. */
[[noreturn]] static void become(char *const *command, const struct inheritance *inheritance,
                                pid_t parent, const struct handshake *handshake,
                                atomic_int *exec_errno)
{
    /* The last resort, for when the wrapper and the keeper are killed together. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() == parent && eventfd_write(handshake->born, 1) == 0 &&
        eventfd_read(handshake->left, &(eventfd_t){0}) == 0) {
        close_all_but_inherited(inheritance);
        sigprocmask(SIG_SETMASK, &inheritance->signal_mask, NULL);
        execvp(command[0], command);
    }
    *exec_errno = errno;
    _exit(EX_UNAVAILABLE);
}

/* posix_spawn has no parent-death signal, and refuses a script without "#!". */
static pid_t start(char *const *command, const struct inheritance *inheritance,
                   const struct handshake *handshake, atomic_int *exec_errno)
{
    pid_t parent = getpid();
    /* NOLINTBEGIN(*vfork,*Vfork,bugprone-unsafe-functions,cert-msc*) */
    pid_t pid = vfork();
    if (pid == 0)
        become(command, inheritance, parent, handshake, exec_errno);
    /* NOLINTEND(*vfork,*Vfork,bugprone-unsafe-functions,cert-msc*) */
    if (pid < 0)
        *exec_errno = errno;
    return pid;
}

pid_t spawn(char *const *command, const struct inheritance *inheritance, atomic_int *exec_errno)
{
    struct handshake handshake = {eventfd(0, EFD_CLOEXEC), eventfd(0, EFD_CLOEXEC)};
    pthread_t thread;
    pid_t pid = -1;
    if (handshake.born < 0 || handshake.left < 0) {
        *exec_errno = errno;
    } else if ((*exec_errno = pthread_create(&thread, NULL, leave_job, &handshake)) == 0) {
        pid = start(command, inheritance, &handshake, exec_errno);
        eventfd_write(handshake.born, 1); /* In case no child did. */
        pthread_join(thread, NULL);
    }
    close(handshake.born);
    close(handshake.left);
    return pid;
}
