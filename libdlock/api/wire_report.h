/* A dlock_report to and from its messages. */
#ifndef DLOCK_API_WIRE_REPORT_H
#define DLOCK_API_WIRE_REPORT_H

#include "api/wire.h"
#include "core/report.h"

/* The messages borrow the report's text. NULL if memory ran out. */
Dlock__V1__Listing *listing_of_report(const dlock_report *report, struct arena *arena);
Dlock__V1__Report *findings_of_report(const dlock_report *report, struct arena *arena);

/* From a Listing or a Report. NULL if memory ran out. */
dlock_report *report_of_reply(const Dlock__V1__Reply *reply);

#endif
