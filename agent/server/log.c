/* Lines are queued for a thread of their own, since the service logs while it is locked and a
 * reader of stderr may stall. Each kind of line has a ration, so that a flood of one kind neither
 * fills a disk nor hides the others. */
#include "server/log.h"

#include "dlock_private.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { QUEUE_SIZE = 256 * 1024, TEXT_SIZE = 4096, PERIOD_S = 10 };
enum { LEVEL_RATION = 1000, CLIENT_RATION = 10, CLIENT_KIND = DLOCK_LOG_ERROR + 1 };

struct queue {
    size_t size;
    char bytes[QUEUE_SIZE];
};

static struct queue queues[2];
static struct queue *filling;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static pthread_t writer;
static bool finishing;
static time_t period_end_s;
static unsigned used[CLIENT_KIND + 1];
static uint64_t omitted, omitted_reported;

static struct timespec clock_read(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now;
}

static bool enqueue(enum dlock_log_level level, const char *text)
{
    static const char *const names[] = {"info", "warning", "error"};
    struct timespec now = clock_read(CLOCK_REALTIME);
    struct tm fields;
    char date[32];
    strftime(date, sizeof date, "%FT%T", gmtime_r(&now.tv_sec, &fields));
    size_t room = QUEUE_SIZE - filling->size;
    size_t size = (size_t)snprintf(filling->bytes + filling->size, room, "%s.%03ldZ %s: %s\n", date,
                                   now.tv_nsec / 1000000, names[level], text);
    if (size >= room)
        return false;
    filling->size += size;
    return true;
}

static void report_omissions(void)
{
    char text[128];
    snprintf(text, sizeof text, "left out %llu log lines that came too fast",
             (unsigned long long)(omitted - omitted_reported));
    if (omitted != omitted_reported && enqueue(DLOCK_LOG_WARNING, text))
        omitted_reported = omitted;
}

static void turn_period(void)
{
    time_t now_s = clock_read(CLOCK_MONOTONIC).tv_sec;
    if (now_s < period_end_s)
        return;
    period_end_s = now_s + PERIOD_S;
    memset(used, 0, sizeof used);
    report_omissions();
}

static void submit(int kind, const char *text)
{
    bool from_client = kind == CLIENT_KIND;
    pthread_mutex_lock(&mutex);
    turn_period();
    if (used[kind] < (from_client ? CLIENT_RATION : LEVEL_RATION) &&
        enqueue(from_client ? DLOCK_LOG_WARNING : (enum dlock_log_level)kind, text)) {
        used[kind]++;
        pthread_cond_signal(&changed);
    } else if (omitted++ == omitted_reported) {
        pthread_cond_signal(&changed);
    }
    pthread_mutex_unlock(&mutex);
}

static void write_out(struct queue *queue)
{
    for (size_t done = 0; done < queue->size;) {
        ssize_t count = write(STDERR_FILENO, queue->bytes + done, queue->size - done);
        if (count >= 0)
            done += (size_t)count;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            break;
    }
    queue->size = 0;
}

static void *write_lines(void *unused)
{
    pthread_mutex_lock(&mutex);
    while (filling->size || !finishing) {
        if (filling->size) {
            struct queue *full = filling;
            filling = &queues[full == queues];
            pthread_mutex_unlock(&mutex);
            write_out(full);
            pthread_mutex_lock(&mutex);
        } else if (omitted != omitted_reported) {
            struct timespec period_end = {.tv_sec = period_end_s};
            pthread_cond_clockwait(&changed, &mutex, CLOCK_MONOTONIC, &period_end);
            turn_period();
        } else {
            pthread_cond_wait(&changed, &mutex);
        }
    }
    pthread_mutex_unlock(&mutex);
    return NULL;
}

bool log_start(void)
{
    filling = queues;
    errno = pthread_create(&writer, NULL, write_lines, NULL);
    return errno == 0;
}

void log_finish(void)
{
    pthread_mutex_lock(&mutex);
    report_omissions();
    finishing = true;
    pthread_cond_signal(&changed);
    pthread_mutex_unlock(&mutex);
    struct timespec limit = clock_read(CLOCK_REALTIME);
    limit.tv_sec++;
    if (pthread_timedjoin_np(writer, NULL, &limit) != 0)
        pthread_detach(writer);
}

void log_event(enum dlock_log_level level, const char *format, ...)
{
    char raw[TEXT_SIZE], text[TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);
    submit((int)level, dlock_text_printable(text, sizeof text, raw));
}

void log_client_event(const char *format, ...)
{
    char text[TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    submit(CLIENT_KIND, text);
}

void log_service_line(void *context, enum dlock_log_level level, const char *line)
{
    submit((int)level, line);
}

uint64_t log_omitted(void)
{
    pthread_mutex_lock(&mutex);
    uint64_t count = omitted;
    pthread_mutex_unlock(&mutex);
    return count;
}
