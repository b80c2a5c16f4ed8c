/* A stand-in for one of Google's dynamic calls, which Debian 12 does not ship. It has the signature
 * of the real one, and like that on one thread it gives the task a whole row of tiles. */
#include <stddef.h>
#include <stdint.h>

void pthreadpool_parallelize_2d_tile_2d_dynamic_with_thread(
    void *pool, void (*task)(void *, size_t, size_t, size_t, size_t, size_t), void *context,
    size_t rows, size_t columns, size_t tile_rows, size_t tile_columns, uint32_t flags) {
    for (size_t row = 0; row < rows; row += tile_rows) task(context, 0, row, 0, tile_rows, columns);
}
