/* A look at /proc can miss a process that is being born, so only waitpid says that none is left. */
#include "cli/run/descendants.h"

#include "cli/output.h"
#include "cli/run/link.h"

#include <assert.h>
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { RETRY_MS = 10, SLOW_RETRY_MS = 200, STUBBORN_MS = 2000 };

struct process {
    pid_t pid, parent;
    bool zombie;
};

struct census {
    struct process *processes; /* In order of pid. */
    size_t count;
};

bool descendants_visible(void)
{
    char self[16] = "";
    return readlink("/proc/self", self, sizeof self - 1) > 0 && strtol(self, NULL, 10) == getpid();
}

/* The file reads "PID (NAME) STATE PARENT ...", and NAME may have brackets of its own. */
static bool read_process(struct process *process, int proc_fd, const char *entry)
{
    process->pid = (pid_t)strtol(entry, NULL, 10);
    char path[32], text[160] = "";
    snprintf(path, sizeof path, "%d/stat", process->pid);
    int fd = process->pid > 0 ? openat(proc_fd, path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return false;
    const char *name_end = read(fd, text, sizeof text - 1) > 0 ? strrchr(text, ')') : NULL;
    close(fd);
    if (!name_end || strlen(name_end) < sizeof ") S 1")
        return false;
    process->zombie = name_end[2] == 'Z';
    process->parent = (pid_t)strtol(name_end + 3, NULL, 10);
    return true;
}

static int by_pid(const void *left, const void *right)
{
    return ((const struct process *)left)->pid - ((const struct process *)right)->pid;
}

static struct census take_census(void)
{
    struct census census = {0};
    DIR *proc = opendir("/proc");
    if (!proc)
        return census;
    int proc_fd = dirfd(proc);
    assert(proc_fd >= 0);
    size_t capacity = 0;
    for (const struct dirent *entry; (entry = readdir(proc));) {
        if (census.count == capacity) {
            capacity = 2 * capacity + 256;
            census.processes =
                allocated(reallocarray(census.processes, capacity, sizeof *census.processes));
        }
        census.count += read_process(&census.processes[census.count], proc_fd, entry->d_name);
    }
    closedir(proc);
    if (census.count)
        qsort(census.processes, census.count, sizeof *census.processes, by_pid);
    return census;
}

static bool descends(const struct census *census, const struct process *process, pid_t ancestor)
{
    /* Pids that were used again during the census could make a circle. */
    for (size_t steps = 0; process && steps < census->count; steps++) {
        if (process->parent == ancestor)
            return true;
        process = bsearch(&(struct process){.pid = process->parent}, census->processes,
                          census->count, sizeof *process, by_pid);
    }
    return false;
}

bool descendants_signal(int number, pid_t spared)
{
    struct census census = take_census();
    pid_t self = getpid();
    bool alive = false;
    for (size_t i = 0; i < census.count; i++) {
        const struct process *process = &census.processes[i];
        if (process->pid == spared || !descends(&census, process, self))
            continue;
        kill(process->pid, number);
        if (number == SIGTERM)
            kill(process->pid, SIGCONT);
        alive = alive || !process->zombie;
    }
    free(census.processes);
    return alive;
}

bool descendants_reap(struct child *child)
{
    int wait_status;
    pid_t pid;
    while ((pid = waitpid(-1, &wait_status, WNOHANG | __WALL)) > 0) {
        if (child && !child->ended && pid == child->pid)
            *child = (struct child){pid, true, wait_status};
    }
    return pid == 0;
}

static void await_a_death(int wait_ms)
{
    sigset_t deaths;
    sigemptyset(&deaths);
    sigaddset(&deaths, SIGCHLD);
    sigtimedwait(&deaths, NULL, &(struct timespec){wait_ms / 1000, wait_ms % 1000 * 1000000L});
}

void descendants_end(uint64_t kill_time_ms)
{
    descendants_signal(SIGTERM, 0);
    while (descendants_reap(NULL) && ms_until(kill_time_ms))
        await_a_death(ms_until(kill_time_ms));

    uint64_t stubborn_time_ms = clock_ms() + STUBBORN_MS;
    bool stubborn = false;
    while (descendants_reap(NULL)) {
        descendants_signal(SIGKILL, 0);
        if (!stubborn && !ms_until(stubborn_time_ms)) {
            complain("waiting for processes of the command that cannot be killed: they belong to "
                     "another user, or are stuck in the kernel");
            stubborn = true;
        }
        await_a_death(stubborn ? SLOW_RETRY_MS : RETRY_MS);
    }
}
