(** Literals, operators, casts and intrinsics, against plain OCaml. *)

val register : Kit.launcher -> unit
(** [register launch] adds the tests that every dialect can run. *)

val intrinsics : (string * int * (float array -> float)) list
(** [intrinsics] is each one's name, number of arguments and reference. *)

val unfused : Kit.launcher -> unit
(** [unfused launch] fails the test if [a *. b +. c] rounds only once. *)
