#include "backends/shortage.h"

static void refuse_all(struct task *task)
{
    struct shortage *shortage = container_of(task, struct shortage, task);
    dlock_error failure;
    error_no_memory(&failure);
    for (struct list *node; (node = list_pop(&shortage->entries));)
        entry_closed(container_of(node, struct entry, lease_link), &failure);
    for (struct list *node; (node = list_pop(&shortage->queries));)
        query_finish(container_of(node, struct query, link), &failure);
}

void shortage_init(struct shortage *shortage, struct backend *backend)
{
    *shortage = (struct shortage){.agenda = &backend->world->agenda};
    list_init(&shortage->entries);
    list_init(&shortage->queries);
}

void shortage_add_entry(struct shortage *shortage, struct entry *entry)
{
    list_append(&shortage->entries, &entry->lease_link);
    task_defer(shortage->agenda, &shortage->task, refuse_all);
}

void shortage_add_query(struct shortage *shortage, struct query *query)
{
    list_append(&shortage->queries, &query->link);
    task_defer(shortage->agenda, &shortage->task, refuse_all);
}

void shortage_end(struct shortage *shortage)
{
    refuse_all(&shortage->task);
    task_cancel(&shortage->task);
}
