// Unwinding reads return addresses from the stack, so they must be native.
#include <cstdio>
#include <stdexcept>

__attribute__((noinline)) static int descend(int depth) {
    if (depth == 0) throw std::runtime_error("bottom");
    volatile int result = descend(depth - 1);
    return result;
}

int main() {
    int caught = 0;
    for (int i = 0; i < 2000; i++) try {
        descend(i % 8);
    } catch (const std::runtime_error &) {
        caught++;
    }
    printf("ok %d\n", caught);
}
