// Reads "numbers.txt", which holds "2 0.5,-1.25\nname\n", through C++ streams.
#include <fstream>
#include <iostream>
#include <sstream>
#include <stdexcept>
#include <string>

extern "C" {
#include "check.h"
}

int check() {
    std::ifstream file("numbers.txt", std::ios::binary | std::ios::ate);
    EXPECT(file.is_open() && file.tellg() == 17 && file.seekg(0));
    int count;
    float first;
    char comma, rest[8] = "";
    std::string line;
    EXPECT(file >> count >> first >> comma && count == 2 && first == 0.5f && comma == ',');
    EXPECT(std::getline(file, line) && std::stof(line) == -1.25f);
    double second;
    EXPECT(std::istringstream(line) >> second && second == -1.25);
    EXPECT(!file.read(rest, 7) && file.gcount() == 5 && file.eof() && rest[3] == 'e');
    EXPECT(!std::ifstream("/sys/absent"));
    std::cout << "read " << first << std::endl;
#ifdef WITH_EXCEPTIONS
    try {
        std::stoi("none");
        EXPECT(false);
    } catch (const std::invalid_argument &) {
    }
#endif
    return 0;
}
