/* A majority poll whose answers come one at a time, from voters that learn of failovers late or skip some.
 *
 * table.pml treats the poll as one look at the named primary. That is sound if a poll's result was the majority's
 * choice at some moment between asking and the last answer, which is what this checks. */

#define ONE_CONFIG_EPOCH 1
#ifndef WITHOUT
#define WITHOUT 0
#endif

#define VOTERS 3
#define FAILOVERS 4
#define ADDRESS(epoch) ((epoch) % 2) /* two servers take turns */
#define MIN(a, b) (a < b -> a : b)
#define MAX(a, b) (a > b -> a : b)
/* The highest configuration epoch that a majority has reached: the median. */
#define NAMED MAX(MIN(view[0], view[1]), MIN(MAX(view[0], view[1]), view[2]))

byte view[VOTERS];

active [VOTERS] proctype voter() {
end:
    do
    :: d_step { view[_pid] < FAILOVERS -> view[_pid]++ }
    od
}

/* The voters are alike, so let the first two be the majority that answers. */
active proctype engine() {
    byte named_before, named_after, first, second;
    named_before = NAMED;
    first = view[0];
    second = view[1];
    if
    :: first == second || WITHOUT == ONE_CONFIG_EPOCH && ADDRESS(first) == ADDRESS(second) ->
        named_after = NAMED;
        assert(named_after > named_before || ADDRESS(named_after) == ADDRESS(first));
        assert(WITHOUT == ONE_CONFIG_EPOCH || named_before <= first && first <= named_after)
    :: else
    fi
}
