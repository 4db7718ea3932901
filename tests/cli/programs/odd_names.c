/* Names and strings that mean something to HTML, a spreadsheet or a terminal. */
#include <pthread.h>
#include <string.h>

#define KEEP __attribute__((noinline))

static volatile size_t sink;

/* The assembler takes a quoted symbol as it is. */
KEEP void markup(void) __asm__("\"</script><img src=x onerror=console.error(1)>\"");
KEEP void formula(void) __asm__("\"=SUM(1,2);x\"");
KEEP void escape(void) __asm__("\"\033[31mred\377\"");

void markup(void)
{
    sink++;
}

void formula(void)
{
    sink += 2;
}

void escape(void)
{
    sink += 3;
}

KEEP static void greet(const char *name)
{
    sink += strlen(name); /* </script><!-- */
}

int main(void)
{
    pthread_setname_np(pthread_self(), "<b>\033[2J\n");
    for (int i = 0; i < 20000; i++) {
        markup();
        formula();
        escape();
        greet("<b>\"a\",\033[2J\n");
    }
    return 0;
}
