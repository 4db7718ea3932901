/* Sorts and classifies made-up words: callbacks, recursion, a jump table, longjmp, system calls. */
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))
#define WORD_SIZE 12

static KEEP int compare(const void *a, const void *b)
{
    return strcmp(a, b);
}

static KEEP unsigned fibonacci(unsigned n)
{
    volatile unsigned sum = n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);

    return sum;
}

static KEEP unsigned classify(const char *word)
{
    switch (word[0] % 8) {
    case 0:
        return strlen(word);
    case 1:
        return word[1] * 3;
    case 2:
        return strspn(word, "abcdef");
    case 3:
        return strtoul(word, NULL, 36) % 7;
    case 4:
        return word[2] ^ 5;
    case 5:
        return strchr(word, 'e') != NULL;
    default:
        return 1;
    }
}

static KEEP void give_up(jmp_buf *back)
{
    longjmp(*back, 1);
}

/* Never runs. A trace that includes the kernel has it as the handler of every exception. */
__attribute__((used)) static void handler(void)
{
    __asm__ volatile("eret");
    __builtin_unreachable();
}

int main(int argc, char **argv)
{
    size_t count = argc > 1 ? strtoul(argv[1], NULL, 10) : 100;
    char(*words)[WORD_SIZE] = calloc(count, WORD_SIZE);
    volatile unsigned total = fibonacci(10);
    unsigned seed = 1;
    jmp_buf back;

    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < 3 + i % 8; j++)
            words[i][j] = (char)('a' + rand_r(&seed) % 26);
    qsort(words, count, WORD_SIZE, compare);
    for (size_t i = 0; i < count; i++)
        total += classify(words[i]) + (i % 32 == 0 && getppid() < 0);
    free(words);
    if (!setjmp(back))
        give_up(&back);
    printf("%u\n", total);
    return 0;
}
