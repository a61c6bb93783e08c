(** Seeded arrays and layouts, and the naive reading of them. *)

val repeat : int -> (Random.State.t -> unit) -> unit
(** [repeat n f] calls [f] [n] times, on one generator with a fixed seed. *)

val pick : Random.State.t -> 'a list -> 'a
(** [pick random choices] is one of [choices], each as likely. *)

val shape : ?axes:int -> ?longest:int -> Random.State.t -> int array
(** [shape random] has up to [axes] (4) extents, from 1 to [longest] (6). *)

val distinct : Random.State.t -> int array -> Nx_array.Layout.t
(** [distinct random shape] is a layout that can be written. Now and then it is
    permuted, padded, stepped or reversed. *)

val layout : Random.State.t -> int array -> Nx_array.Layout.t
(** [layout random shape] is as {!distinct}, but may repeat elements. *)

val bytes : Random.State.t -> int -> string
(** [bytes random n] is [n] random bytes. *)

val array :
  Random.State.t ->
  ('v, 's) Nx_array.Dtype.t ->
  Nx_array.Layout.t ->
  ('v, 's) Nx_array.t
(** [array random dtype layout] is on a fresh buffer of random bytes, which has
    a margin after the last element. *)

val iota : ('v, 's) Nx_array.Dtype.t -> int array -> ('v, 's) Nx_array.t
(** [iota dtype shape] holds 0, 1, … in C order. *)

val positions : Nx_array.Layout.t -> int array
(** [positions l] is every position, in C order. *)

val codes : ('v, 's) Nx_array.t -> string array
(** [codes a] is the bytes of each element, in C order, read from
    [Buffer.to_string]. A sub-byte element has a byte to itself. *)

val after_storing : string array -> ('v, 's) Nx_array.t -> string
(** [after_storing codes a] is what [a]'s whole buffer would hold if its
    elements were [codes]. *)
