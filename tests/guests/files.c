// Reads and writes files. Linked statically, it holds the real library to the same expectations.
// Its folder has numbers.txt and data/bytes.bin, which counts from 0 to 255 twenty times.
#define _GNU_SOURCE
#include "check.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static int check_streams(void) {
    unsigned char bytes[6000];
    FILE *file = fopen("data/bytes.bin", "rb");
    EXPECT(file && !fseek(file, 0, SEEK_END) && ftell(file) == 5120);
    rewind(file);
    EXPECT(fread(bytes, 4, 3, file) == 3 && bytes[11] == 11 && getc_unlocked(file) == 12);
    EXPECT(ungetc(12, file) == 12 && fgetc(file) == 12 && !fseek(file, -3, SEEK_CUR));
    EXPECT(fread(bytes, 1000, 6, file) == 5 && bytes[0] == 10 && feof(file) && !ferror(file));
    EXPECT(fgetc(file) == EOF && !fclose(file) && !fopen("absent", "r"));
    return 0;
}

static int check_text(void) {
    char word[16], *line = NULL, *end;
    size_t capacity = 0;
    float x, y;
    double z;
    short count;
    int taken;
    FILE *file = fopen("./data/../numbers.txt", "r");
    EXPECT(fscanf(file, "%15[^:]: %hd", word, &count) == 2 && !strcmp(word, "rows") && count == -3);
    EXPECT(fscanf(file, "%f,%f,%*f,%lf", &x, &y, &z) == 3 && x == 0.1f && y == -2.5e-3f &&
           z == 0.1);
    EXPECT(fgets(word, sizeof word, file) && !strcmp(word, "\r\n") && fscanf(file, "%f", &x) == 0);
    EXPECT(getline(&line, &capacity, file) == 11 && !strcmp(strtok(line, " ;"), "last"));
    EXPECT(strtod(strtok(NULL, " ;"), &end) == 1.5 && *end == 'x' && atof(strtok(NULL, ";")) == 7);
    EXPECT(!strtok(NULL, ";") && fscanf(file, "%f", &x) == EOF && feof(file) && !fclose(file));
    EXPECT(sscanf("12 0x1f ab", "%1hd%*d %i %2s", &count, &taken, word) == 3 && count == 1);
    EXPECT(taken == 31 && sscanf(" 5,", "%f%n", &x, &taken) == 1 && taken == 2);
    // Rounded twice, through a double, this would be 1.
    EXPECT(strtof("1.00000005960464477539063", NULL) > 1 && !strtod("e5", &end) && *end == 'e');
    EXPECT(isdigit(word[0] - 48) && toupper(word[0]) == 'A' && !strcasecmp(word, "AB"));
    return 0;
}

static int print(char *text, size_t size, const char *format, ...) {
    va_list values;
    va_start(values, format);
    int length = vsnprintf(text, size, format, values);
    va_end(values);
    return length;
}

#define MANY "%s%03d|%-3c|%5.2f|%lld|%x|%*u|%g%%", "w", -7, 'c', 2.5, -(1LL << 40), 255, 3, 9, 1e-7
#define MANY_TEXT "w-07|c  | 2.50|-1099511627776|ff|  9|1e-07%"

static int check_formats(void) {
    char text[64];
    EXPECT(sprintf(text, MANY) == sizeof MANY_TEXT - 1 && !strcmp(text, MANY_TEXT));
    EXPECT(print(memset(text, 0, 64), 64, MANY) == sizeof MANY_TEXT - 1 &&
           !strcmp(text, MANY_TEXT));
    EXPECT(print(text, 4, "%.5s", "weights") == 5 && !strcmp(text, "wei"));
    return 0;
}

static int check_descriptors(void) {
    struct stat status;
    unsigned char bytes[4];
    int file = open("data/bytes.bin", O_RDONLY);
    EXPECT(file > 2 && !fstat(file, &status) && status.st_size == 5120 && S_ISREG(status.st_mode));
    EXPECT(!stat("data", &status) && S_ISDIR(status.st_mode) && access("absent", R_OK) == -1);
    EXPECT(lseek(file, 258, SEEK_SET) == 258 && read(file, bytes, 4) == 4 && bytes[3] == 5);
    EXPECT(pread(file, bytes, 4, 5118) == 2 && bytes[1] == 255 && write(file, "x", 1) == -1);
    EXPECT(syscall(SYS_read, file, bytes, 1) == 1 && bytes[0] == 6 && syscall(9999) == -1);
    const unsigned char *shared = mmap(NULL, 5120, PROT_READ, MAP_SHARED, file, 0);
    unsigned char *own = mmap(NULL, 1024, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 4096);
    EXPECT(!close(file) && close(file) == -1 && shared[5119] == 255 && own[7]++ == 7);
    EXPECT(shared[4096 + 7] == 7);
    return 0;
}

static int check_writing(void) {
    char text[16] = "";
    FILE *file = fopen("new.txt", "w");
    EXPECT(file && fprintf(file, "%d ", 42) == 3 && fputs("ab", file) >= 0 && !fclose(file));
    EXPECT((file = fopen("new.txt", "a")) && fputc('c', file) == 'c' && !fclose(file));
    EXPECT((file = fopen("new.txt", "r")) && fgets(text, 16, file) && !strcmp(text, "42 abc"));
    EXPECT((file = fopen("numbers.txt", "r+")) && fwrite("c", 1, 1, file) && !fclose(file));
    EXPECT((file = fopen("numbers.txt", "r")) && fgets(text, 5, file) && !strcmp(text, "cows"));
    EXPECT((file = fopen("data/bytes.bin", "w+")) && fgetc(file) == EOF);
    return 0;
}

int check(void) {
    EXPECT_PASSES(check_streams());
    EXPECT_PASSES(check_text());
    EXPECT_PASSES(check_formats());
    EXPECT_PASSES(check_descriptors());
    return check_writing();
}
