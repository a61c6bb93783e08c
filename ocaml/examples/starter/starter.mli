(** Two kernels. Each takes any layouts, and [out] may be one of its inputs.
    Both raise [Nx_array.Refused] if [out] overlaps an input in another way, or
    if the shapes do not fit. *)

type t = (float, Bigarray.float32_elt) Nx_array.t

val axpy : out:t -> float -> t -> t -> unit
(** [axpy ~out a x y] stores [a * x + y] in [out]. [x] and [y] broadcast. *)

val relu : out:t -> t -> unit
(** [relu ~out x] stores [x] in [out], with [0.] for each negative element. *)
