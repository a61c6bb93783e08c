(** All the elements of a host array as OCaml values, in C order. [Nx_array]
    includes this module.

    {!iter}, {!fold} and {!map} read a block of elements at a time, and hold no
    claim while [f] runs. So [f] may do anything with the array, but may not see
    a write to an element that is soon to come. *)

type ('v, 's) t := ('v, 's) Strided.t

val to_array : ('v, 's) t -> 'v array
(** [to_array a] is the elements. *)

val iter : ('v -> unit) -> ('v, 's) t -> unit
(** [iter f a] applies [f] to each element in turn. *)

val fold : ('a -> 'v -> 'a) -> 'a -> ('v, 's) t -> 'a
(** [fold f init a] is [f (... (f init x1) ...) xn]. *)

val map : ('w, 'r) Dtype.t -> ('v -> 'w) -> ('v, 's) t -> ('w, 'r) t
(** [map dtype f a] is a fresh array of [a]'s shape, with [f] of each element.
*)
