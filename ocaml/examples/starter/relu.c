#include <nx_array.h>

/* Runs the loop from `axis` inwards. */
static void relu(const nx_loop *l, int axis, float *y, const float *x) {
  const int64_t n = l->extent[axis], dy = l->step[0][axis], dx = l->step[1][axis];
  if (axis + 1 < l->rank)
    for (int64_t i = 0; i < n; i++) relu(l, axis + 1, y + i * dy, x + i * dx);
  else
    for (int64_t i = 0; i < n; i++) y[i * dy] = x[i * dx] < 0 ? 0 : x[i * dx];
}

/* y = max(x, 0) */
value starter_relu(value y, value x) {
  const nx_operand operands[] = {{y, NX_FLOAT32, 1}, {x, NX_FLOAT32, 0}};
  nx_array a[2];
  int answer = nx_read(2, operands, a);
  if (answer != NX_OK) return Val_int(answer);

  nx_loop loop;
  answer = nx_coalesce(2, a, &loop);
  if (answer == NX_OK && !(a[0].flags & NX_EMPTY)) {
    nx_release_lock();
    relu(&loop, 0, (float *)a[0].base + loop.first[0], (const float *)a[1].base + loop.first[1]);
    nx_acquire_lock();
  }
  nx_done(2, a);
  return Val_int(answer);
}
