(** A Llama, such as SmolLM2. It computes in float32, whatever its weights are.
*)

type floats := (float, Bigarray.float32_elt) Nx_array.t
type t

val load : device:Nx_array.Device.t -> Weights.format -> Folder.t -> t
(** [load ~device format folder] is the model. *)

type text
(** The keys and values of the tokens that a model has read so far. *)

val start : t -> capacity:int -> text
(** [start t ~capacity] is an empty text, with room for so many tokens. *)

val read : text -> int array -> floats
(** [read text tokens] appends [tokens] in one batch, and is a row of state for
    each. *)

val logits : t -> floats -> floats
(** [logits t states] scores, for each state, each token that could follow. *)
