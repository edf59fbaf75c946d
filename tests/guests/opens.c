// Sets a bit for each argument that opens, once a leading @ is taken off, and then spoils the file.
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

__attribute__((noipa)) unsigned check(unsigned opened) {
    return opened;
}

int main(int count, char **words) {
    unsigned opened = 0;
    for (int i = 1; i < count; i++) {
        const char *path = words[i] + (words[i][0] == '@');
        opened |= (unsigned)(fopen(path, "r") != NULL) << (i - 1);
    }
    for (int i = 1; i < count; i++) {
        const char *path = words[i] + (words[i][0] == '@');
        opened |= (unsigned)(write(open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600), "x", 1) != 1)
                  << 31;
        unlink(path);
    }
    return (int)check(opened);
}
