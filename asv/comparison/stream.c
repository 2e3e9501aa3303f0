/* The simplest loops over memory, as a measure of its speed. Each thread takes an equal part. */
#include <stdint.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#if defined(__AVX512F__)
typedef __m512i vector;
#define STORE _mm512_stream_si512
#elif defined(__AVX2__)
typedef __m256i vector;
#define STORE _mm256_stream_si256
#elif defined(__x86_64__)
typedef __m128i vector;
#define STORE _mm_stream_si128
#else
typedef long long vector __attribute__((vector_size(16)));
#define STORE(place, value) (*(place) = (value))
#endif

#define COUNT (bytes / (int64_t)sizeof(vector))

void stream_copy(vector *data, int64_t bytes) {
#pragma omp parallel for
    for (int64_t i = 0; i < COUNT / 2; i++) STORE(data + COUNT / 2 + i, data[i]);
}

void stream_fill(vector *data, int64_t bytes) {
#pragma omp parallel for
    for (int64_t i = 0; i < COUNT; i++) STORE(data + i, (vector){1});
}

/* A core fetches several distant stretches at once faster than a single one. */
#define STRETCHES 8

int stream_read(const vector *data, int64_t bytes) {
    const int64_t stretch = COUNT / STRETCHES;
    int any = 0;
#pragma omp parallel reduction(| : any)
    {
        vector seen = {0};
#pragma omp for
        for (int64_t i = 0; i < stretch; i++)
            for (int s = 0; s < STRETCHES; s++) seen |= data[s * stretch + i];
        for (unsigned lane = 0; lane < sizeof seen / sizeof seen[0]; lane++) any |= seen[lane] != 0;
    }
    return any;
}
