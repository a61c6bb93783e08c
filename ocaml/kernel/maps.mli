(** Maps that have their index, several outputs, or reductions along some axes.
    Such a map has at most 15 elements, indices and outputs in all. *)

open Language

val index : axis:int -> string -> (i32 expr, [ `Map ]) parameter
(** [index ~axis name] is each element's coordinate along [axis], which counts
    from the end if it is negative. It takes no argument. *)

val pair :
  ([< scalar ] as 'a) expr ->
  ([< scalar ] as 'b) expr ->
  ('a expr * 'b expr) record expr
(** [pair a b], as the value of a map, gives it two outputs. A map that
    gives any other [record] has an output for each member too. *)

val apply :
  map -> ?axes:int list -> out:Nx_array.any list -> Run.argument list -> unit
(** [apply map ~axes ~out arguments] is {!Run.apply} with an array for each
    output, and with {!Along}'s reductions taken over [axes], which default to
    all.

    In a map with reductions, the inputs broadcast together to one shape. Each
    output has that shape, or else has one element for each row: [axes] are then
    left out of its shape, or are 1. That needs a value which is the same all
    along the row.

    An input may be an output that has the whole shape.

    @raise Invalid_argument
      if the arguments do not fit the parameters, or an axis is wrong.
    @raise Nx_array.Refused
      with [Shape_mismatch] if the shapes do not fit, and with [Overlapping] if
      an input would be overwritten while it is needed. *)
