#include "hazard.h"
#include <immintrin.h>

int main(void) {
    static int table[256];
    for (int i = 0; i < 256; i++) table[i] = (i * 77 + 5) % 256 - 128;
    __m256i at = _mm256_setr_epi32(0, 1, 2, 3, -4, -5, -6, -7);
    for (long i = 0; i < 1000000; i++) at = _mm256_i32gather_epi32(table + 128, at, 4);
    printf("ok %d\n", _mm256_extract_epi32(at, 5));
}
