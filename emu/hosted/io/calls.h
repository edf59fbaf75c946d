// Linux's calls on files. Each result is the kernel's: an error is a small negative number.
#ifndef EMU_HOSTED_IO_CALLS_H
#define EMU_HOSTED_IO_CALLS_H

#include "emu/hosted/service.h"

// Unless said otherwise, the variant is the index of the path or the descriptor. Paths do not
// depend on a folder's descriptor, since no folder can be opened.
Status call_open(Service *service);
Status call_create(Service *service);
Status call_close(Service *service);
Status call_access(Service *service);
Status call_status_of_path(Service *service);
Status call_status_of_descriptor(Service *service);
Status call_status_at(Service *service);
Status call_working_folder(Service *service);
// The variant says whether to write.
Status call_transfer(Service *service);
Status call_transfer_at(Service *service);
Status call_transfer_vectors(Service *service);
Status call_seek(Service *service);
Status call_seek_in_halves(Service *service);
// The variant is the unit of the offset.
Status call_map(Service *service);

#endif
