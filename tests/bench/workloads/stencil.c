/* Heat spreads over a plate, on as many OpenMP threads as the argument says. */
#include <stdio.h>
#include <stdlib.h>

#define SIDE 512
#define STEPS 3000

static double plates[2][SIDE][SIDE];

int main(int argc, char **argv)
{
    long threads = argc > 1 ? strtol(argv[1], NULL, 10) : 1;

    for (int j = 0; j < SIDE; j++)
        plates[0][0][j] = plates[1][0][j] = 100;
    for (int step = 0; step < STEPS; step++) {
        double(*from)[SIDE] = plates[step % 2], (*to)[SIDE] = plates[1 - step % 2];

#pragma omp parallel for num_threads(threads)
        for (int i = 1; i < SIDE - 1; i++)
            for (int j = 1; j < SIDE - 1; j++)
                to[i][j] = (from[i - 1][j] + from[i + 1][j] + from[i][j - 1] + from[i][j + 1]) / 4;
    }
    printf("%g after %d steps on %ld\n", plates[0][20][SIDE / 2], STEPS, threads);
    return 0;
}
