// Checks what was read back from an exported file against the model that it was written from.
#ifndef SRC_VERIFY_FILE_H
#define SRC_VERIFY_FILE_H

#include "model/model.h"

// Quantised outputs must be within one step on every value, and floats within the loosest
// tolerance. `runtime` names what will run the file.
Status verify_file(Arena *scratch, const Model *model, const Model *written, const char *runtime,
                   uint64_t seed);

#endif
