/* A steady mix of the C library's work: formatting, parsing, trees, patterns and sorting. */
#include <regex.h>
#include <search.h>
#include <string.h>

#include "pace.h"

#define WORDS 60

static regex_t pattern;

static int by_text(const void *a, const void *b)
{
    return strcmp(a, b);
}

static void keep(__attribute__((unused)) void *word)
{
}

static void one_round(void)
{
    static unsigned seed;
    char words[WORDS][32];
    void *tree = NULL;

    for (int i = 0; i < WORDS; i++) {
        snprintf(words[i], sizeof(words[i]), "%.3f-%x", rand_r(&seed) / 1e6, rand_r(&seed));
        CHECK(strtod(words[i], NULL) >= 0 && !regexec(&pattern, words[i], 0, NULL, 0));
        tsearch(words[i], &tree, by_text);
    }
    tdestroy(tree, keep);
    qsort(words, WORDS, sizeof(*words), by_text);
}

int main(void)
{
    regcomp(&pattern, "^[0-9]+\\.[0-9]{3}-[0-9a-f]+$", REG_EXTENDED | REG_NOSUB);
    return run_rounds(one_round);
}
