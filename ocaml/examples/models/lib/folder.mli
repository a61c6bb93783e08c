(** A model's folder, as Hugging Face's libraries save it. Whatever is missing
    or malformed is a [Failure] that names the file. *)

type t

val open_ : model_type:string -> string -> t
(** [open_ ~model_type path] is the folder, if its model is of that type. *)

val checkpoint : t -> Nx_array.Checkpoint.t
(** [checkpoint t] is its weights. *)

val tokenizer : t -> Text.tokenizer
(** [tokenizer t] loads its tokenizer. *)

val chat : t -> string -> string option
(** [chat t message] is {!Text.chat}, if the model has a template. *)

(** {1 Settings}

    [file] defaults to [config.json]. Names are as for {!Text.setting}. *)

val find : ?file:string -> t -> string -> string option
(** [find t name] is a setting, if the file is there and has it. *)

val count : ?default:int -> t -> string -> int
(** [count t name] is a setting that must be a positive integer. *)

val divisor : t -> string -> of_:string -> int
(** [divisor t name ~of_] is a {!count} that must divide the other one. *)

val number : t -> string list -> float
(** [number t names] is a setting that must be a number, under the first of
    [names] that it has. *)

val assume : ?file:string -> t -> (string * string) list -> unit
(** [assume t settings] fails if one of them is there with another value. *)
