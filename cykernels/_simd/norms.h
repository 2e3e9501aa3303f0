/* The lengths of a table's rows, for the cosine. */

/* For a row whose squares would underflow or overflow, scaled by a power of two. */
NOINLINE real scaled_norm(const ck_rows *table, int64_t row, real factor) {
    const ck_format format = table->format;
    const char *p = table->data + row * table->stride;
    vec scale = splat(1), bias = splat(0), sum = splat(0);
    read_scale_and_bias(format, p + bytes_of(format, table->n_cols), &scale, &bias);
    EACH_VECTOR(col, n, table->n_cols, {
        const vec w = mul_add(load_as(format, p + bytes_of(format, col), n), scale, bias) * factor;
        sum = add_where(key_greater(splat_key(n), lane_numbers()), sum, w * w);
    });
    return sqrt(horizontal_sum(sum));
}

static void inverse_norms(const ck_rows *table, const real *origin, real *inverses) {
    const real least_exact = CK_BITS == 32 ? 0x1p-100 : 0x1p-900;
    const real up = CK_BITS == 32 ? 0x1p100 : 0x1p600;
    score_rows(origin, 1, table, 1, inverses, 0);
    EACH_VECTOR(first, n, table->n_rows, {
        const vec squares = -load_n(inverses + first, n, -1);
        vec norms = squares;
        UNROLLED for (int i = 0; i < LANES; i++) norms[i] = sqrt(norms[i]);
        store_n(inverses + first, n, 1 / norms);
        const mask extreme = less(squares, splat(least_exact)) | equal(squares, splat(INFINITY));
        for (unsigned bits = mask_bits(extreme); bits; bits &= bits - 1) {
            const int lane = __builtin_ctz(bits);
            const real factor = squares[lane] < 1 ? up : 1 / up;
            const real norm = scaled_norm(table, first + lane, factor);
            inverses[first + lane] = norm ? fmin(factor / norm, REAL_MAX) : 0;
        }
    });
}
