(** Between typed values and the nodes inside them. *)

val expr : Node.t -> _ Node.typed
val node : _ Node.typed -> Node.t
val nodes : _ Node.typed list -> Node.t array
val untyped : _ Node.typed_ty -> Node.ty

val type_of : _ Node.typed -> Node.ty
(** @raise Invalid_argument for a statement. *)

val stored_as : Nx_array.Dtype.any option -> _ Node.typed_ty -> Node.ty
(** [stored_as dtype ty] is the element type of an array that is seen as [ty]. *)

val single :
  Node.role -> string -> 'a Node.typed_ty -> ('a Node.typed, _) Node.parameter
(** [single role name ty] is a parameter that the body sees as one value. *)
