// Finds the routine that holds a whole network, and decompiles it.
#ifndef SRC_SEARCH_SEARCH_H
#define SRC_SEARCH_SEARCH_H

#include "src/search/survey.h"
#include "src/subject/subject.h"

// Gives the subject that verified, or else the likeliest network with its own failure as its
// outcome. Fails if there is no network.
Status search_routine(Arena *arena, Session *session, const Image *image, const Survey *survey,
                      Subject **subject);

#endif
