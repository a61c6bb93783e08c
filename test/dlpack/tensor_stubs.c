/* Another library's side of DLPack, with a description of its own of dlpack.h's structs. */

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include <caml/fail.h>
#include <nx_array.h>

typedef struct DLManagedTensorVersioned {
  uint32_t major, minor;
  void *context;
  void (*deleter)(struct DLManagedTensorVersioned *);
  uint64_t flags;
  void *data;
  int32_t device_type, device_id, ndim;
  uint8_t code, bits;
  uint16_t lanes;
  int64_t *shape, *strides;
  uint64_t byte_offset;
} managed;

#define Tensor_val(v) ((managed *)Nativeint_val(v))

static atomic_int deletions;
static pthread_t maker;

/* A deletion on the maker's thread spoils the count. */
static void count_deletion(managed *tensor) {
  free(tensor->shape);
  free(tensor->strides);
  free(tensor);
  deletions += pthread_equal(pthread_self(), maker) ? 1000 : 1;
}

value test_deletions(value unit) {
  (void)unit;
  return Val_int(deletions);
}

/* NULL for an empty array. */
static int64_t *copy_ints(value ints) {
  int64_t *copy = Wosize_val(ints) ? malloc(Wosize_val(ints) * sizeof *copy) : NULL;
  for (size_t i = 0; i < Wosize_val(ints); i++) copy[i] = Long_val(Field(ints, i));
  return copy;
}

/* From the record `fields` of test_dlpack.ml. */
value test_make(value fields) {
#define INT(i) Long_val(Field(fields, i))
  managed *tensor = malloc(sizeof *tensor);
  *tensor = (managed){
      .major = INT(0), .flags = INT(1), .data = (void *)INT(2), .device_type = INT(3),
      .device_id = INT(4), .ndim = INT(5), .code = INT(6), .bits = INT(7), .lanes = INT(8),
      .byte_offset = INT(9), .shape = copy_ints(Field(fields, 10)),
      .strides = copy_ints(Field(fields, 11)), .deleter = count_deletion};
  maker = pthread_self();
  return caml_copy_nativeint((intnat)tensor);
}

value test_fields(value address) {
  CAMLparam0();
  CAMLlocal2(fields, list);
  const managed t = *Tensor_val(address);
  const intnat ints[] = {t.major, t.flags, (intnat)t.data, t.device_type, t.device_id,
                         t.ndim, t.code, t.bits, t.lanes, t.byte_offset};
  fields = caml_alloc_tuple(12);
  for (int i = 0; i < 10; i++) Store_field(fields, i, Val_long(ints[i]));
  for (int k = 0; k < 2; k++) {
    list = caml_alloc_tuple(t.ndim);
    for (int i = 0; i < t.ndim; i++) Store_field(list, i, Val_long((k ? t.strides : t.shape)[i]));
    Store_field(fields, 10 + k, list);
  }
  CAMLreturn(fields);
}

static void *call_deleter(void *tensor) {
  ((managed *)tensor)->deleter(tensor);
  return NULL;
}

/* It keeps the domain lock, so a deleter that needed OCaml would hang. */
value test_delete_on_a_plain_thread(value address) {
  pthread_t thread;
  if (pthread_create(&thread, NULL, call_deleter, Tensor_val(address))) caml_failwith("no thread");
  pthread_join(thread, NULL);
  return Val_unit;
}

value test_round_trip_in_c(value array) {
  return nx_dlpack_import(nx_dlpack_export(array, NULL), NULL);
}
