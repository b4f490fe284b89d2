/* Works a little, says so, and then works for that many more rounds. */
#include <stdio.h>
#include <stdlib.h>

#ifndef FIRST_ROUNDS
#define FIRST_ROUNDS 50000000
#endif

__attribute__((noipa)) unsigned long churn(unsigned long hash, long rounds) {
    while (rounds--) hash = hash * 31 + (hash >> 40);
    return hash;
}

int main(int argc, char **argv) {
    unsigned long hash = churn(1, FIRST_ROUNDS);
    puts("started");
    fflush(stdout);
    printf("%lu\n", churn(hash, atol(argv[1])));
}
