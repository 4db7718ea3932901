/* Built twice, into two libraries of the same size. */
int NAME(void);

int NAME(void)
{
    return ANSWER;
}
