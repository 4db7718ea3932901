/*
 * A key-value server that sends itself requests. Every key has the same address and length.
 *
 * server prefix N    One request in 100 has a key that starts with "adm:", which is audited.
 * server flush FILE  One request in 100 finds the table's lock held across an fdatasync().
 */
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))
#define FLUSHES 10

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t flush_wanted;
static _Atomic int flushing;
static volatile unsigned long table[64];

KEEP static unsigned long hash(const char *key, size_t length)
{
    unsigned long sum = 5381;

    for (int round = 0; round < 20; round++)
        for (size_t i = 0; i < length; i++)
            sum = sum * 33 + key[i];
    return sum;
}

KEEP static void audit(const char *key)
{
    for (unsigned i = 0; i < 3000; i++)
        table[i % 64] += key[i % 8];
}

KEEP static void handle(const char *key, size_t length)
{
    pthread_mutex_lock(&table_lock);
    table[hash(key, length) % 64]++;
    if (!strncmp(key, "adm:", 4))
        audit(key);
    pthread_mutex_unlock(&table_lock);
}

KEEP static void flush_table(int fd)
{
    pthread_mutex_lock(&table_lock);
    flushing++;
    fdatasync(fd);
    pthread_mutex_unlock(&table_lock);
    table[0]++;
}

static void *flusher(void *path)
{
    static char log[8 << 20];
    int fd = open(path, O_CREAT | O_WRONLY, 0600);

    unlink(path);
    for (int i = 0; i < FLUSHES; i++) {
        sem_wait(&flush_wanted);
        if (pwrite(fd, log, sizeof(log), 0) < 0)
            exit(1);
        flush_table(fd);
    }
    return NULL;
}

static void request(const char *prefix)
{
    char key[16];

    snprintf(key, sizeof(key), "%s%08ld", prefix, random() % 100000000);
    handle(key, strlen(key));
}

int main(int argc, char **argv)
{
    static const char *const prefixes[] = {"usr:", "img:", "doc:"};
    pthread_t thread;

    if (argc != 3)
        return 2;
    if (!strcmp(argv[1], "prefix")) {
        for (long left = atol(argv[2]); left; left--)
            request(random() % 100 ? prefixes[random() % 3] : "adm:");
        return 0;
    }
    sem_init(&flush_wanted, 0, 0);
    pthread_create(&thread, NULL, flusher, argv[2]);
    for (int i = 0; i < FLUSHES; i++) {
        sem_post(&flush_wanted);
        while (flushing == i)
            continue;
        for (int j = 0; j < 100; j++)
            request("usr:");
    }
    return pthread_join(thread, NULL);
}
