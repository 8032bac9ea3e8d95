/* Timers form a pairing heap, because starting one must never fail for want of memory. */
#include "core/agenda.h"

static struct timer *meld(struct timer *a, struct timer *b)
{
    if (!a || !b)
        return a ? a : b;
    struct timer *parent = b->at < a->at ? b : a;
    struct timer *child = parent == a ? b : a;
    child->sibling = parent->child;
    if (child->sibling)
        child->sibling->before = child;
    child->before = parent;
    parent->child = child;
    return parent;
}

static struct timer *take_first(struct timer **siblings)
{
    struct timer *first = *siblings;
    if (first) {
        *siblings = first->sibling;
        first->sibling = first->before = NULL;
    }
    return first;
}

static struct timer *meld_siblings(struct timer *siblings)
{
    struct timer *pairs = NULL;
    while (siblings) {
        struct timer *first = take_first(&siblings);
        struct timer *pair = meld(first, take_first(&siblings));
        pair->sibling = pairs;
        pairs = pair;
    }
    struct timer *root = NULL;
    while (pairs)
        root = meld(root, take_first(&pairs));
    return root;
}

void timer_stop(struct agenda *agenda, struct timer *timer)
{
    if (!timer_running(timer))
        return;
    struct timer *children = meld_siblings(timer->child);
    if (timer == agenda->earliest) {
        agenda->earliest = children;
    } else {
        if (timer->before->child == timer)
            timer->before->child = timer->sibling;
        else
            timer->before->sibling = timer->sibling;
        if (timer->sibling)
            timer->sibling->before = timer->before;
        agenda->earliest = meld(agenda->earliest, children);
    }
    *timer = (struct timer){.at = timer->at};
}

void timer_start(struct agenda *agenda, struct timer *timer, uint64_t at,
                 void (*fire)(struct timer *timer))
{
    timer_stop(agenda, timer);
    timer->at = at;
    timer->fire = fire;
    agenda->earliest = meld(agenda->earliest, timer);
}

void task_defer(struct agenda *agenda, struct task *task, void (*run)(struct task *task))
{
    task->run = run;
    if (!list_linked(&task->link))
        list_append(&agenda->tasks, &task->link);
}

void agenda_init(struct agenda *agenda, uint64_t now)
{
    agenda->now = now;
    agenda->earliest = NULL;
    list_init(&agenda->tasks);
}

void agenda_advance(struct agenda *agenda, uint64_t now)
{
    agenda->now = now;
    while (agenda->earliest && agenda->earliest->at <= agenda->now) {
        struct timer *timer = agenda->earliest;
        void (*fire)(struct timer *) = timer->fire;
        timer_stop(agenda, timer);
        fire(timer);
    }
}

void agenda_settle(struct agenda *agenda)
{
    for (struct list *node; (node = list_pop(&agenda->tasks));) {
        struct task *task = container_of(node, struct task, link);
        task->run(task);
    }
}

uint64_t agenda_next(const struct agenda *agenda)
{
    return agenda->earliest ? agenda->earliest->at : NEVER;
}
