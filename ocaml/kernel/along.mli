(** Reductions inside a map. Each is the same number all along a {e row}: the
    elements that differ only in the [~axes] of {!Maps.apply}.

    {[
      let softmax =
        let open Nx_array_kernel in
        map "softmax" (element "x" f32 @-> nil) (fun x ->
            let* e = exp (x -. Along.max x) in
            e /. Along.sum e)
    ]}

    They mean what those of [Nx_array.Ops] mean, and run on the same schedules,
    so the bits do not depend on the thread count or the instruction set, though
    a sum's last ones may differ from those of [Ops]. A term is computed for
    every element, even if its reduction is inside an [if_]. It may use the
    map's parameters, other reductions, and what [let*] has named.

    [map] raises [Invalid_argument] if a term uses a mutable variable or a
    loop's counter from around it, if a reduction is in a helper, or if there
    are more than 8. *)

open Language

val sum : ([< number ] as 'a) expr -> 'a expr
val prod : ([< number ] as 'a) expr -> 'a expr

val min : ([< number ] as 'a) expr -> 'a expr
(** [min], {!max} and their indices are [Invalid_argument] for empty rows. *)

val max : ([< number ] as 'a) expr -> 'a expr
val mean : ([< real ] as 'a) expr -> 'a expr

val argmin : [< number ] expr -> i64 expr
(** [argmin term] is the index in its row, in C order, of the first least term.
*)

val argmax : [< number ] expr -> i64 expr
