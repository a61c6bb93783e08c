/* What softmax.py calls. Every call must come from the thread that made the first. */

#include <stdio.h>

#include <caml/callback.h>
#include <caml/printexc.h>
#include <nx_array.h>

static const char *describe(value exception) {
  static char message[1000];
  char *text = caml_format_exception(exception);
  snprintf(message, sizeof message, "%s", text);
  caml_stat_free(text);
  return message;
}

/* Returns NULL, or what went wrong. Once `*is_taken` is set, OCaml will call the deleter. */
const char *softmax(struct DLManagedTensorVersioned *tensor, int *is_taken) {
  static char *arguments[] = {"softmax", NULL};
  static const value *in_place;
  if (in_place == NULL) {
    caml_startup(arguments);
    in_place = caml_named_value("softmax");
  }
  value exception, array = nx_dlpack_import(tensor, &exception);
  if (array == Val_unit) return describe(exception);
  *is_taken = 1;
  value result = caml_callback_exn(*in_place, array);
  return Is_exception_result(result) ? describe(Extract_exception(result)) : NULL;
}
