/* Prometheus metrics over HTTP. No label carries a lock's name. */
#ifndef DLOCK_SERVER_METRICS_H
#define DLOCK_SERVER_METRICS_H

#include "server/server.h"

/* Serves /metrics at the settings' address. Returns a dlock_code, having logged any failure. */
int metrics_start(const struct server_settings *settings, dlock_service *service);

/* The service is not used after it returns. Harmless if nothing was started. */
void metrics_stop(void);

#endif
