/* Lets a test decide how long a program runs: it repeats its round until a file named "stop"
 * exists. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            printf("failed at line %d: %s\n", __LINE__, #condition);                               \
            exit(1);                                                                               \
        }                                                                                          \
    } while (0)

static inline int run_rounds(void (*round)(void))
{
    puts("ready");
    fflush(stdout);
    do
        round();
    while (access("stop", F_OK) != 0);
    puts("done");
    return 0;
}
