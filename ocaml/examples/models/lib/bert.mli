(** Sentence embeddings by a BERT, such as all-MiniLM-L6-v2. *)

type t

val load : device:Nx_array.Device.t -> Folder.t -> t
(** [load ~device folder] is the model, in float32. *)

val most_tokens : t -> int
(** [most_tokens t] is the length of the longest sentence that it takes. *)

val embed : t -> int array array -> (float, Bigarray.float32_elt) Nx_array.t
(** [embed t sentences] has a row of length 1 for the tokens of each sentence:
    the direction of the mean of their last states. *)
