(** What every suite of the kernel language uses. *)

type launcher =
  Nx_array_kernel.kernel ->
  grid:int array ->
  ?group:int array ->
  Nx_array_kernel.argument list ->
  unit

type ints = (int32, Bigarray.int32_elt) Nx_array.t
type floats = (float, Bigarray.float32_elt) Nx_array.t

val ints : int array -> ints
val floats : float array -> floats

val zeros : int -> ints
(** [zeros n] has [n] elements. *)

val to_ints : ints -> int array

val single : float -> float
(** [single x] is [x] rounded to float32. *)

val scratch : string
(** [scratch] is a folder that lasts until the program ends. It is also
    [XDG_CACHE_HOME], so no suite sees the user's cache. *)
