/* The faults of a run. Each one heals by itself. */
#ifndef SIMULATION_FAULTS_H
#define SIMULATION_FAULTS_H

#include "run.h"

void faults_begin(uint64_t start_at);
void faults_after_step(void);

/* Whether all have struck and healed. */
bool faults_over(void);

void faults_print_totals(void);

#endif
