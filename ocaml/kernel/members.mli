(** Between the members of a record or a case, and flat arrays of them. *)

val declarations : _ Node.members -> (string * Node.ty) array
(** [declarations members] is each one's name and type, in order. *)

val flatten : 'm Node.members -> 'm -> Node.t array
(** [flatten members values] is each one's value, in order. *)

val build : 'm Node.members -> (int -> Node.t) -> 'm
(** [build members value] has [value k] as its member [k]. *)
