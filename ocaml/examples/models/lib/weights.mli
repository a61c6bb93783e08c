(** Matrices of weights, in a dtype that is chosen as they load. *)

type floats := (float, Bigarray.float32_elt) Nx_array.t

type format =
  | Stored  (** The checkpoint's own dtype. *)
  | Floats : (float, 's) Nx_array.Dtype.t -> format
  | Blocks : ('v, 's) Nx_array.Dtype.t -> format
      (** Signed codes, with a bfloat16 scale for each 32 along a row. *)

val formats : (string * format) list
(** [formats] is those that have a name on the command line. *)

val linear :
  device:Nx_array.Device.t -> format -> Nx_array.any list -> floats -> floats
(** [linear ~device format matrices] is the product by [matrices], each of which
    has a row for each output. Their outputs come side by side. *)
