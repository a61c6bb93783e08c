(** Positions, statements, helpers, atomics and names, against plain OCaml. *)

val register : Kit.launcher -> unit
(** [register launch] adds the tests that every dialect can run. *)
