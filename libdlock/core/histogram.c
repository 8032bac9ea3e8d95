#include "core/histogram.h"

static const uint64_t bounds_us[DLOCK_HISTOGRAM_BUCKETS] = {
    100,    250,    500,     1000,    2500,     5000,      10000,      25000,
    100000, 250000, 1000000, 5000000, 30000000, 300000000, 3600000000, UINT64_MAX};

uint64_t dlock_histogram_bound_us(size_t bucket)
{
    return bounds_us[bucket];
}

void histogram_add(dlock_histogram *histogram, uint64_t duration_us)
{
    size_t bucket = 0;
    while (duration_us > bounds_us[bucket])
        bucket++;
    histogram->buckets[bucket]++;
    histogram->sum_us += duration_us;
}
