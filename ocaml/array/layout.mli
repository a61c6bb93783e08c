(** Maps from indices to element positions: index [i] is at
    [offset + Σ i.(j) * strides.(j)]. Strides and offsets count elements, and no
    position is negative.

    Layouts are normalised, so that equal maps are {!equal}: an axis of extent 1
    has stride 0, and with no element the offset and all strides are 0. A
    negative axis counts from the end. *)

type t

val max_rank : int
(** [max_rank] is 32. *)

val max_numel : int
(** [max_numel] is 2{^ 53}. It bounds each extent, the product of the extents
    that are not 0, and the end of the span, so kernels may multiply them
    without checks. *)

val contiguous : int array -> t
(** [contiguous shape] is [shape] in C order, from position 0.

    @raise Invalid_argument if an extent is negative or a limit is passed. *)

val v : ?offset:int -> strides:int array -> int array -> t
(** [v ~offset ~strides shape] is that map. [offset] defaults to 0.

    @raise Invalid_argument
      as {!contiguous} does, or if the ranks differ or a position is negative.
*)

val rank : t -> int
(** [rank l] is the number of axes. *)

val dim : t -> int -> int
(** [dim l axis] is the extent of [axis].

    @raise Invalid_argument if there is no such axis. *)

val stride : t -> int -> int
(** [stride l axis] is the stride of [axis].

    @raise Invalid_argument if there is no such axis. *)

val offset : t -> int
(** [offset l] is the position of the index that is all zeros. *)

val numel : t -> int
(** [numel l] is the number of indices. *)

val shape : t -> int array
(** [shape l] is a fresh array of the extents. *)

val strides : t -> int array
(** [strides l] is a fresh array of the strides. *)

val span : t -> int * int
(** [span l] is the lowest position, and the highest plus one. *)

val is_contiguous : t -> bool
(** [is_contiguous l] is whether [l] is in C order from its offset. *)

val is_distinct : t -> bool
(** [is_distinct l] is never true when two indices share a position, and is true
    of whatever permuting and slicing make of a contiguous layout. *)

val move : Move.t -> t -> t option
(** [move m l] is [l] after [m], or [None] for a reshape that needs a copy.

    @raise Invalid_argument if [m] does not fit [l]. *)

val coalesce : t array -> t array
(** [coalesce ls] visits the same positions as [ls], in the same order, with the
    fewest axes and at least one: it drops axes of extent 1, and merges those
    that every layout walks as one.

    @raise Invalid_argument if [ls] is empty or the shapes differ. *)

val equal : t -> t -> bool
(** [equal a b] is whether [a] and [b] are the same map. *)

val hash : t -> int
(** [hash] agrees with {!equal}. *)

val pp : Format.formatter -> t -> unit
(** [pp] prints the shape, the strides and the offset. *)
