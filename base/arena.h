// Arenas own memory and foreign handles, and form a tree: freeing one frees all below it.
//
// Allocation never returns NULL. When memory runs out it records STATUS_LIMIT and unwinds to the
// job's innermost arena_guard, so anything else that needs releasing is given to arena_defer.
// An arena belongs to its job's thread; other threads may read what it holds.
#ifndef BASE_ARENA_H
#define BASE_ARENA_H

#include "base/job.h"

typedef struct Arena Arena;

// NULL when out of memory.
Arena *arena_root(Job *job);
Arena *arena_child(Arena *parent);
void arena_free(Arena *arena);
Job *arena_job(const Arena *arena);

// Runs `work` with a scratch arena that is freed afterwards, and catches exhaustion.
Status arena_guard(Job *job, Status (*work)(Arena *scratch, void *argument), void *argument);
// Unwinds to the guard with the failure that the job has recorded.
_Noreturn void arena_unwind(Arena *arena);
// As job_poll, for code that cannot return a failure: it unwinds instead.
void arena_poll(Arena *arena);
// Counts a small step of work, and now and then unwinds if the job is cancelled or out of time.
// Each allocation is such a step, so a loop that allocates needs no poll of its own.
void arena_tick(Arena *arena);

// Zeroed, and aligned to 16 bytes.
void *arena_alloc(Arena *arena, size_t count, size_t size) __attribute__((returns_nonnull));
// Added bytes are not zeroed. `block` may be NULL.
void *arena_resize(Arena *arena, void *block, size_t count, size_t size)
    __attribute__((returns_nonnull));
// Tells that much of a large block will stay untouched, and so should take no memory.
void arena_expect_sparse(void *block);
// Zeroes the start of a block, and gives its pages back to the system.
void arena_blank(void *block, size_t bytes);
// Gives freed memory back to the system.
void arena_trim(void);
// Frees one block early. `block` may be NULL.
void arena_release(Arena *arena, void *block);
void *arena_copy(Arena *arena, const void *source, size_t count, size_t size);
char *arena_printf(Arena *arena, const char *format, ...) PRINTF_LIKE(2);
// Calls `cleanup(object)` when the arena is freed: last registered first, before its memory goes.
void arena_defer(Arena *arena, void (*cleanup)(void *object), void *object);

#define NEW(arena, Type) ((Type *)arena_alloc(arena, 1, sizeof(Type)))
#define NEW_ARRAY(arena, Type, count) ((Type *)arena_alloc(arena, count, sizeof(Type)))

#endif
