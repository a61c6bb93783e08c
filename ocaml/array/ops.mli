(** Built-in kernels. *)

val fill : ('v, 's) Strided.t -> 'v -> unit
(** [fill a x] stores [x] in every element of [a]. *)

val cast :
  ?out:('w, 'r) Strided.t ->
  ('w, 'r) Dtype.t ->
  ('v, 's) Strided.t ->
  ('w, 'r) Strided.t
(** [cast dtype a] is [a] converted to [dtype]. *)
