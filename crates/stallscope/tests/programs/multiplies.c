/* Independent multiplications, more than the multiplier can start. Nothing else stalls. */
#include <stdio.h>

int main(void) {
    unsigned long a, b, c, d, e, f;
    for (long i = 0; i < 150000000; i++)
        asm volatile("imul $3, %6, %0; imul $5, %6, %1; imul $7, %6, %2; imul $9, %6, %3; imul $11, %6, %4; imul $13, %6, %5" // guilty
                     : "=&r"(a), "=&r"(b), "=&r"(c), "=&r"(d), "=&r"(e), "=&r"(f) : "r"(i));
    printf("%lu\n", a + b + c + d + e + f);
}
