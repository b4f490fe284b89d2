/* The workload of `stallscope demo`: the mean of a matrix, added up in the wrong order. */
#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 3000, COLUMNS = 3000, REPEATS = 12 };

__attribute__((noinline)) long total(const int *matrix) {
    long sum = 0;
    for (int column = 0; column < COLUMNS; column++)
        for (int row = 0; row < ROWS; row++)
            sum += matrix[row * COLUMNS + column];
    return sum;
}

int main(void) {
    int *matrix = malloc(sizeof *matrix * ROWS * COLUMNS);
    if (!matrix) return 1;
    for (int i = 0; i < ROWS * COLUMNS; i++) matrix[i] = i % 101;
    long sum = 0;
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        matrix[repeat]++;
        sum += total(matrix);
    }
    printf("The mean is %.2f.\n", (double)sum / REPEATS / ROWS / COLUMNS);
}
