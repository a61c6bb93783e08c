#include <caml/alloc.h>
#include <caml/fail.h>
#include <caml/memory.h>
#include <nx_array.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { TOTAL, ANSWER, RAISED };

static int supply(void *arrays, int k, nx_operand *in) {
  *in = (nx_operand){Field(*(value *)arrays, k), NX_INT16, 0};
  return 0;
}

static intnat sum(const nx_array *a) {
  int64_t count = 1;
  intnat total = 0;
  for (int axis = 0; axis < a->rank; axis++) count *= a->dim[axis];
  for (int64_t i = 0; i < count; i++) total += ((const int16_t *)a->base)[a->offset + i];
  return total;
}

/* The descriptors are allocated before the door, which only the forms that never raise allow. */
value services_total(value each, value arrays) {
  CAMLparam1(arrays);
  CAMLlocal2(contents, outcome);
  int n = Wosize_val(arrays), code, tag = ANSWER;
  nx_array *a = nx_alloc_released(n * sizeof *a);
  if (a == NULL) caml_raise_out_of_memory();
  if (Bool_val(each)) {
    code = nx_try_read_each(n, supply, &arrays, a, &contents);
  } else {
    nx_operand in[NX_MAX_OPERANDS + 1];
    for (int k = 0; k < n && k <= NX_MAX_OPERANDS; k++) supply(&arrays, k, &in[k]);
    code = nx_try_read(n, in, a, &contents);
  }
  if (code == NX_OK) {
    intnat total = 0;
    nx_release_lock();
    for (int k = 0; k < n; k++) total += sum(&a[k]);
    nx_acquire_lock();
    nx_done(n, a);
    tag = TOTAL;
    contents = Val_long(total);
  } else if (code == NX_RAISED) {
    tag = RAISED;
  } else {
    contents = Val_int(code);
  }
  nx_free_released(a);
  outcome = caml_alloc_small(1, tag);
  Field(outcome, 0) = contents;
  CAMLreturn(outcome);
}

struct grid {
  int *counts;
  size_t inner;
};

static void visit(void *row, size_t k) { __atomic_fetch_add((int *)row + k, 1, __ATOMIC_RELAXED); }

static void visit_row(void *ctx, size_t k) {
  struct grid *grid = ctx;
  nx_parallel_for(grid->inner, visit, grid->counts + k * grid->inner);
}

value services_visits(value outer, value inner) {
  size_t cells = Long_val(outer) * Long_val(inner);
  struct grid grid = {calloc(cells + 1, sizeof(int)), Long_val(inner)};
  if (grid.counts == NULL) caml_raise_out_of_memory();
  nx_release_lock();
  nx_parallel_for(Long_val(outer), visit_row, &grid);
  nx_acquire_lock();
  value counts = caml_alloc(cells, 0);
  for (size_t i = 0; i < cells; i++) Field(counts, i) = Val_int(grid.counts[i]);
  free(grid.counts);
  return counts;
}

struct meeting {
  int absent, has_given_up;
};

static void attend(void *ctx, size_t k) {
  (void)k;
  struct meeting *meeting = ctx;
  __atomic_fetch_sub(&meeting->absent, 1, __ATOMIC_SEQ_CST);
  for (int waited = 0; __atomic_load_n(&meeting->absent, __ATOMIC_SEQ_CST) > 0; waited++) {
    if (waited == 10000) {
      __atomic_store_n(&meeting->has_given_up, 1, __ATOMIC_SEQ_CST);
      return;
    }
    usleep(1000);
  }
}

value services_meet(value n) {
  struct meeting meeting = {Int_val(n), 0};
  nx_release_lock();
  nx_parallel_for(Int_val(n), attend, &meeting);
  nx_acquire_lock();
  return Val_bool(!meeting.has_given_up);
}

value services_threads(value unit) {
  (void)unit;
  return Val_int(nx_threads());
}

value services_versions(value unit) {
  (void)unit;
  value pair = caml_alloc_tuple(2);
  Field(pair, 0) = Val_int(NX_ABI_VERSION);
  Field(pair, 1) = Val_int(nx_abi_version());
  return pair;
}

static int releases;

static void release(void *bytes) {
  free(bytes);
  __atomic_fetch_add(&releases, 1, __ATOMIC_SEQ_CST);
}

value services_wrap(value length, value writable) {
  void *bytes = malloc(Long_val(length) + 1);
  if (bytes == NULL) caml_raise_out_of_memory();
  memset(bytes, 42, Long_val(length));
  return nx_buffer_wrap(bytes, Long_val(length), Bool_val(writable), release, bytes);
}

value services_wrap_static(value unit) {
  (void)unit;
  return nx_buffer_wrap((void *)"static", 6, 0, NULL, NULL);
}

value services_releases(value unit) {
  (void)unit;
  return Val_int(__atomic_load_n(&releases, __ATOMIC_SEQ_CST));
}
