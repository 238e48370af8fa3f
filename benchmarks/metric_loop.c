/* A plain loop over OTF2_EvtWriter_Metric. A row is a time stamp, a word that is skipped, and the values. */
#include <stdint.h>
#include <string.h>

typedef int write_metric(void *, void *, uint64_t, uint32_t, uint8_t, const uint8_t *, const uint64_t *);

int write_rows(write_metric *write, void *writer, const uint64_t *rows, long count, long row_words, int values) {
    uint8_t types[255];
    memset(types, 4, sizeof types); /* OTF2_TYPE_UINT64 */
    for (const uint64_t *row = rows; row < rows + count * row_words; row += row_words)
        if (write(writer, NULL, row[0], 1, values, types, row + 2)) return 1;
    return 0;
}
