/* A library that is linked to one copy of libgomp. Under another copy's team, every thread would
 * take itself for the only one, and the sum would be too large. */
#include <omp.h>

static long sums(void) {
    long sum = 0;
    omp_nest_lock_t lock;
    omp_init_nest_lock(&lock);
#pragma omp parallel reduction(+ : sum)
    {
#pragma omp for
        for (int i = 0; i < 1000; i++)
            omp_set_nest_lock(&lock), sum += i, omp_unset_nest_lock(&lock);
#pragma omp for schedule(dynamic)
        for (int i = 0; i < 1000; i++)
#pragma omp critical
            sum += i;
    }
    return sum;
}

/* While the loader's lock is held. */
static long first;
__attribute__((constructor)) static void on_load(void) { first = sums(); }

long at_load(void) { return first; }
long total(void) { return sums(); }
