// Asks for the host's files, a socket and the environment. EXISTING and CREATED are paths.
#include "check.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

int check(void) {
    EXPECT(!fopen(EXISTING, "r") && errno == ENOENT);
    EXPECT(!fclose(fopen(CREATED, "w")) && !close(open(CREATED, O_CREAT | O_WRONLY, 0600)));
    EXPECT(unlink(EXISTING) == -1);
    EXPECT(socket(AF_INET, SOCK_STREAM, 0) == -1);
    EXPECT(!getenv("PATH"));
    char byte = 1;
    EXPECT(read(0, &byte, 1) == 1 && !byte && read(3, &byte, 1) == -1);
    EXPECT(write(1, "unseen\n", 7) == 7);
    return 0;
}
