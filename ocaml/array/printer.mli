(** Printing arrays. [Nx_array] includes this module. *)

val pp : Format.formatter -> ('v, 's) Strided.t -> unit
[@@ocaml.toplevel_printer]
(** [pp] prints the dtype and the shape, then the elements in aligned columns,
    with the middle of long axes elided. For an array that is dead, lost, held
    or off the host, it prints that state instead of raising. *)
