/* The functions that compute, for one target and one working type. */
#include "activations.h"
#include "conversions.h"
#include "elementwise.h"
#include "embedding_bag.h"
#include "maxima.h"
#include "normalization.h"
#include "optim.h"
#include "packing.h"
#include "rotary.h"
#include "softmax.h"
#include "sort.h"
#include "subnormals.h"
#include "sums.h"
#include "tables.h"
#include "top_k.h"

INSTALL(arithmetic) {
    simd->lanes = LANES;
#include "functions.inc"
}
