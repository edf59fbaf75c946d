// The guest's files and descriptors, on which system calls, stdio and streams all stand.
//
// A file is copied into guest memory when it is first opened. Reading is then a copy within the
// guest, and writing changes only that memory. Results below 0 are negated errors, as Linux's are.
#ifndef EMU_HOSTED_IO_DESCRIPTORS_H
#define EMU_HOSTED_IO_DESCRIPTORS_H

#include "emu/hosted/service.h"

enum { MAX_DESCRIPTORS = 1024, DESCRIPTOR_BYTES = 256, MAX_FILES = 4096, FILE_RECORD_BYTES = 32 };
enum { FILE_TABLES_BYTES = MAX_DESCRIPTORS * DESCRIPTOR_BYTES + MAX_FILES * FILE_RECORD_BYTES };
// Linux's flags of `open`.
enum {
    OPEN_WRITE = 1,
    OPEN_READ_WRITE = 2,
    OPEN_CREATE = 0100,
    OPEN_TRUNCATE = 01000,
    OPEN_APPEND = 02000
};

typedef enum {
    DESCRIPTOR_UNUSED, // which for the first three is a standard stream
    DESCRIPTOR_CLOSED,
    DESCRIPTOR_SOURCE, // gives data from outside, as standard input does
    DESCRIPTOR_SINK,
    DESCRIPTOR_FILE,
} DescriptorKind;

// In guest memory, and so untrusted. It is also the FILE, and starts as glibc's inline code expects
// of one with no buffer.
typedef struct {
    uint32_t stream_flags;
    uint8_t no_buffer[220];
    uint32_t kind, flags;
    uint64_t file, position;
} Descriptor;

// What a descriptor has left to read.
typedef struct {
    uint64_t address, bytes; // a source has no address
    bool is_source;
} Unread;

// NULL unless it is open.
Descriptor *descriptor_at(Service *service, int64_t number);
// `path` is a guest address. A refusal is told to the user. `*number` is the result.
Status descriptor_open(Service *service, uint64_t path, unsigned flags, int64_t *number);
int64_t descriptor_close(Service *service, int64_t number);
Unread descriptor_unread(Service *service, const Descriptor *descriptor);
void descriptor_skip(Service *service, Descriptor *descriptor, int64_t bytes);
// A source gives zeros.
int64_t descriptor_read(Service *service, Descriptor *descriptor, uint64_t to, uint64_t bytes);
// From guest memory, or from the host's `text` if that is given.
int64_t descriptor_write(Service *service, Descriptor *descriptor, uint64_t from, const void *text,
                         uint64_t bytes);
int64_t descriptor_seek(Service *service, Descriptor *descriptor, int64_t offset, unsigned whence);
// The address of the mapping.
int64_t descriptor_map(Service *service, const Descriptor *descriptor, uint64_t offset,
                       uint64_t bytes, bool is_private_copy);

typedef struct {
    uint32_t mode; // as in struct stat
    uint64_t size, identity;
} FileStatus;

FileStatus descriptor_status(Service *service, const Descriptor *descriptor);
// Its mode is 0 if the guest has no such file.
FileStatus path_status(Service *service, uint64_t path);

// Tells the user, during start-up, that the guest lacks the file at this guest address.
void files_note_refused(Service *service, uint64_t path);
// Adds to the job's failure the file that the guest was last refused, if any.
void files_explain_failure(const Process *process, Machine *machine);

#endif
