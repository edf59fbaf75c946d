#include "emu/hosted/io/origins.h"

#include "base/map.h"

// A copy is found by a key of 8 bytes that occurs once among those that are indexed. The keys of
// larger files are further apart.
enum { KEY_BYTES = 8, LEAST_STRIDE = 4, MAX_KEYS = 1 << 20, LEAST_COPY = 12, MAX_COPIES = 1 << 13 };
enum { AMBIGUOUS = 1, MAX_FILE_NOTES = 3 };

typedef struct {
    const char *path;
    uint64_t address, bytes;
} LoadedFile;

typedef struct {
    uint64_t to, from, bytes;
} Copy;

struct FileLog {
    VEC(LoadedFile) files;
    VEC(Copy) reads;
};

FileLog *origins_create(Arena *arena) {
    return NEW(arena, FileLog);
}

void origins_add_file(Service *service, const char *path, uint64_t address, uint64_t bytes) {
    FileLog *log = service->process->file_log;
    Arena *arena = guest_arena(service->machine);
    if (machine_snapshot(service->machine))
        return;
    VEC_PUSH(arena, log->files, {arena_printf(arena, "%s", path), address, bytes});
    guest_record_origin(service->machine, address, bytes, VEC_LAST(log->files).path, 0);
    if (log->files.count <= MAX_FILE_NOTES + 1)
        job_note(machine_job(service->machine), "the program opens %s%s", path,
                 log->files.count > MAX_FILE_NOTES ? ", and perhaps more" : "");
}

void origins_add_read(Service *service, uint64_t to, uint64_t from, uint64_t bytes) {
    FileLog *log = service->process->file_log;
    if (machine_snapshot(service->machine))
        return;
    Copy *last = log->reads.count ? &VEC_LAST(log->reads) : NULL;
    if (last && last->to + last->bytes == to && last->from + last->bytes == from)
        last->bytes += bytes;
    else if (last && last->to == to && last->bytes <= bytes)
        *last = (Copy){to, from, bytes};
    else
        VEC_PUSH(guest_arena(service->machine), log->reads, {to, from, bytes});
}

static const LoadedFile *file_at(const FileLog *log, uint64_t address) {
    VEC_EACH (file, log->files)
        if (address - file->address < file->bytes)
            return file;
    return NULL;
}

static uint64_t equal_bytes(const Machine *machine, uint64_t to, uint64_t from, uint64_t limit) {
    uint64_t count = 0;
    while (count < limit) {
        size_t here, there, i = 0;
        const uint8_t *left = guest_peek(machine, to + count, &here);
        const uint8_t *right = guest_peek(machine, from + count, &there);
        size_t available = MIN(MIN(here, there), limit - count);
        while (i < available && left[i] == right[i])
            i++;
        count += i;
        if (!i || i < available)
            break;
    }
    return count;
}

static void record(Machine *machine, const LoadedFile *file, Copy copy) {
    guest_record_origin(machine, copy.to, copy.bytes, file->path, copy.from - file->address);
}

static Map index_files(Arena *arena, const FileLog *log, Machine *machine) {
    Map keys = {0};
    VEC_EACH (file, log->files) {
        uint64_t stride = LEAST_STRIDE * (1 + file->bytes / LEAST_STRIDE / MAX_KEYS), key;
        for (uint64_t at = 0; at + KEY_BYTES <= file->bytes; at += stride)
            if (machine_read(machine, file->address + at, &key, KEY_BYTES) && key &&
                key != MAP_NO_KEY) {
                uint64_t *slot = map_slot(arena, &keys, key);
                *slot = *slot ? AMBIGUOUS : file->address + at;
            }
    }
    return keys;
}

// The longest copy that holds this pair of addresses, and starts no earlier than `least`.
static Copy extend(const Machine *machine, const LoadedFile *file, Copy copy, uint64_t least) {
    while (copy.to > least && copy.from > file->address &&
           equal_bytes(machine, copy.to - 1, copy.from - 1, 1))
        copy = (Copy){copy.to - 1, copy.from - 1, 0};
    copy.bytes = equal_bytes(machine, copy.to, copy.from, file->address + file->bytes - copy.from);
    return copy;
}

static Status find_copies(const FileLog *log, Machine *machine, const Map *keys) {
    size_t count, copies = 0;
    const Region *regions = guest_regions(machine, &count);
    uint64_t done = 0;
    for (const Region *region = regions; region < regions + count; region++) {
        TRY(job_poll(machine_job(machine), -1));
        uint64_t end = region->writable && region->bytes ? region->base + region->size : 0;
        for (uint64_t at = MAX(done, region->base); at + KEY_BYTES <= end; at++) {
            uint64_t key = load_bits(region->bytes + (at - region->base), KEY_BYTES);
            if (!key) {
                at += KEY_BYTES / 2 - 1;
                continue;
            }
            uint64_t from = key == MAP_NO_KEY ? 0 : map_get(keys, key, 0);
            const LoadedFile *file = from > AMBIGUOUS ? file_at(log, from) : NULL;
            Copy copy = file ? extend(machine, file, (Copy){at, from, 0}, done) : (Copy){0};
            if (copy.bytes < LEAST_COPY)
                continue;
            if (copies++ == MAX_COPIES)
                return STATUS_OK;
            if (!file_at(log, at))
                record(machine, file, copy);
            done = copy.to + copy.bytes;
            at = done - 1;
        }
    }
    return STATUS_OK;
}

Status origins_record_files(const Process *process, Machine *machine) {
    const FileLog *log = process->file_log;
    if (!log->files.count)
        return STATUS_OK;
    Arena *scratch = arena_child(guest_arena(machine));
    Map keys = index_files(scratch, log, machine);
    Status status = find_copies(log, machine, &keys);
    arena_free(scratch);
    for (size_t i = log->reads.count - MIN(log->reads.count, MAX_COPIES); i < log->reads.count;
         i++) {
        Copy read = log->reads.items[i];
        const LoadedFile *file = file_at(log, read.from);
        if (file && equal_bytes(machine, read.to, read.from, read.bytes) == read.bytes)
            record(machine, file, read);
    }
    return status;
}
