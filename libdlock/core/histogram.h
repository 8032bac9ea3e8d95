/* Counting durations for the metrics. */
#ifndef DLOCK_CORE_HISTOGRAM_H
#define DLOCK_CORE_HISTOGRAM_H

#include "dlock_private.h"

void histogram_add(dlock_histogram *histogram, uint64_t duration_us);

#endif
