#include "emu/machine/writes.h"

#include "base/map.h"

#include <string.h>

// A copy goes on past MAX_PAUSE other writes between two of its own, and past small steps back and
// forth, as unrolled loops take them.
enum {
    PAGE = 4096,
    OPEN_RUNS = 8,
    MAX_PAUSE = 4096,
    MAX_STEP = 32,
    MIN_UNROLLED = 16,
    MIN_RUN = 64
};

typedef struct {
    uint32_t *times; // of each byte, or NULL if all have `time`
    uint32_t time;
} Page;

typedef struct {
    uint64_t start, end, author;
    uint64_t used; // the count of writes when it last grew
    uint32_t time;
} Run;

struct WriteLog {
    Arena *arena;
    Map pages;
    uint64_t recent_number;
    Page *recent;
    Run runs[OPEN_RUNS];
    uint64_t author, count;
    uint32_t clock;
    bool ignores;
};

WriteLog *writes_create(Arena *arena) {
    WriteLog *log = NEW(arena, WriteLog);
    log->arena = arena;
    return log;
}

void writes_ignore(WriteLog *log) {
    log->ignores = true;
}

void writes_set_author(WriteLog *log, uint64_t author) {
    log->author = author;
}

static Page *page_for_writing(WriteLog *log, uint64_t number) {
    if (!log->recent || log->recent_number != number) {
        uint64_t *slot = map_slot(log->arena, &log->pages, number);
        if (!*slot)
            *slot = (uintptr_t)NEW(log->arena, Page);
        log->recent = (Page *)(uintptr_t)*slot;
        log->recent_number = number;
    }
    return log->recent;
}

static bool continues(const WriteLog *log, const Run *run, uint64_t address, uint64_t bytes) {
    if (!run->time || run->author != log->author || log->count - run->used > MAX_PAUSE)
        return false;
    uint64_t length = run->end - run->start,
             step = length < MIN_UNROLLED ? 0 : MIN(length / 2, MAX_STEP);
    return address == run->end || address + bytes == run->start ||
           address - (run->end - step) < 2 * step;
}

// Short runs are mostly stack frames and variables, and give way first.
static uint64_t worth(const WriteLog *log, const Run *run) {
    bool is_live = log->count - run->used <= MAX_PAUSE && run->end - run->start >= MIN_RUN;
    return run->used + (is_live ? MAX_PAUSE : 0);
}

static Run *run_for(WriteLog *log, uint64_t address, uint64_t bytes) {
    for (Run *run = log->runs; run < log->runs + OPEN_RUNS; run++)
        if (continues(log, run, address, bytes))
            return run;
    Run *least = log->runs;
    for (Run *run = log->runs + 1; run < log->runs + OPEN_RUNS; run++)
        if (worth(log, run) < worth(log, least))
            least = run;
    log->clock += log->clock < UINT32_MAX;
    *least = (Run){address, address, log->author, 0, log->clock};
    return least;
}

void writes_add(WriteLog *log, uint64_t address, uint64_t bytes) {
    if (log->ignores)
        return;
    Run *run = run_for(log, address, bytes);
    run->used = ++log->count;
    run->start = MIN(run->start, address);
    run->end = MAX(run->end, address + bytes);
    while (bytes) {
        Page *page = page_for_writing(log, address / PAGE);
        size_t first = address % PAGE, count = MIN(bytes, PAGE - first);
        if (first + count == PAGE && run->start <= address - first) {
            arena_release(log->arena, page->times);
            *page = (Page){NULL, run->time};
        } else if (page->times || page->time != run->time) {
            if (!page->times) {
                page->times = NEW_ARRAY(log->arena, uint32_t, PAGE);
                for (size_t i = 0; page->time && i < PAGE; i++)
                    page->times[i] = page->time;
            }
            for (size_t i = first; i < first + count; i++)
                page->times[i] = run->time;
        }
        address += count;
        bytes -= count;
    }
}

static const Page *page_at(const WriteLog *log, uint64_t address) {
    return (const Page *)(uintptr_t)map_get(&log->pages, address / PAGE, 0);
}

// How many bytes have this time, from `address` up or down.
static uint64_t extent(const WriteLog *log, uint64_t address, uint32_t time, int64_t step) {
    for (uint64_t count = 0;;) {
        uint64_t at = address + count * (uint64_t)step;
        const Page *page = page_at(log, at);
        if (!page || (!page->times && page->time != time))
            return count;
        size_t offset = at % PAGE, left = step > 0 ? PAGE - offset : offset + 1;
        for (size_t i = 0; page->times && i < left; i++)
            if (page->times[offset + i * (uint64_t)step] != time)
                return count + i;
        count += left;
    }
}

uint64_t writes_time(const WriteLog *log, uint64_t address, Buffer *run) {
    const Page *page = log ? page_at(log, address) : NULL;
    uint32_t time = !page ? 0 : page->times ? page->times[address % PAGE] : page->time;
    if (run && time) {
        uint64_t below = extent(log, address, time, -1) - 1;
        *run = (Buffer){address - below, below + extent(log, address, time, 1), ELEMENT_UNKNOWN};
    } else if (run) {
        *run = (Buffer){address, 0, ELEMENT_UNKNOWN};
    }
    return time;
}

BufferVec writes_runs(Arena *arena, const WriteLog *log, uint64_t min_bytes) {
    U64Vec pages = {0};
    for (size_t i = 0; i < log->pages.capacity; i++)
        if (log->pages.entries[i].key != MAP_NO_KEY)
            VEC_PUSH(arena, pages, log->pages.entries[i].key * PAGE);
    VEC_SORT(pages, compare_u64);
    BufferVec runs = {0};
    uint64_t at = 0;
    VEC_EACH (page, pages) {
        for (at = MAX(at, *page); at - *page < PAGE;) {
            uint32_t time = (uint32_t)writes_time(log, at, NULL);
            uint64_t bytes = extent(log, at, time, 1);
            if (time && bytes >= min_bytes)
                VEC_PUSH(arena, runs, (Buffer){at, bytes, ELEMENT_UNKNOWN});
            at += bytes;
        }
    }
    arena_release(arena, pages.items);
    return runs;
}
