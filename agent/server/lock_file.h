/* SOCKET.lock: its flock makes an agent the only one on that socket, and its text tells the next
 * agent how this one ended. It is never removed, or two agents could lock different files. */
#ifndef DLOCK_SERVER_LOCK_FILE_H
#define DLOCK_SERVER_LOCK_FILE_H

#include <stdint.h>

struct lock_file {
    int fd;
    bool has_predecessor; /* An earlier agent's clients may still believe in their holds. */
};

enum agent_state { AGENT_SERVING, AGENT_STOPPING, AGENT_LEFT_HOLDS, AGENT_LEFT_NOTHING };

/* Makes the socket's folder if need be, and waits for an agent that is stopping, or up to `wait_ms`
 * for one that serves. Returns a dlock_code, having logged any failure. */
int lock_file_take(struct lock_file *file, const char *socket_path, uint64_t wait_ms);

/* Returns a dlock_code, having logged any failure. */
int lock_file_record(const struct lock_file *file, enum agent_state state);

#endif
