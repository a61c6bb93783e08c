(** The bits of floats, and integers that are read as unsigned. Sums, products
    and the logical operators are the same for both readings. *)

open Language

val of_f32 : f32 expr -> i32 expr
(** [of_f32 x] has the bits of [x]. {!to_f32} is its inverse. *)

val to_f32 : i32 expr -> f32 expr
val of_f64 : f64 expr -> i64 expr
val to_f64 : i64 expr -> f64 expr

val unsigned_div : ([< integer ] as 'a) expr -> 'a expr -> 'a expr
(** [unsigned_div] and {!unsigned_rem} give 0 for a divisor of 0. *)

val unsigned_rem : ([< integer ] as 'a) expr -> 'a expr -> 'a expr
val unsigned_less : ([< integer ] as 'a) expr -> 'a expr -> boolean expr

val unsigned_cast : ([< scalar ] as 'a) ty -> [< integer ] expr -> 'a expr
(** [unsigned_cast ty x] is [cast ty x] for an unsigned [x]. So
    [unsigned_cast i64 (int (-1))] is 2{^ 32} - 1. *)
